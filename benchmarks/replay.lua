-- For wrk. Arguments: the review's pieces (one a line), the fillers (one review a line), the file of answers.
local pieces, holes = {}, {}
local fillers, answers, head

function init(args)
  for line in io.lines(args[1]) do
    pieces[#pieces + 1] = line
    if #pieces % 2 == 0 then holes[#pieces] = tonumber(line) + 1 end
  end
  fillers, answers = assert(io.open(args[2])), assert(io.open(args[3], "w"))
  answers:setvbuf("full", 2 ^ 20)
  head = "POST " .. wrk.path .. " HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: "
end

function request()
  local values = {}
  for value in assert(fillers:read(), "the reviews ran out"):gmatch("%S+") do values[#values + 1] = value end
  local length = 0
  for place = 1, #pieces do
    if holes[place] then pieces[place] = values[holes[place]] end
    length = length + #pieces[place]
  end
  pieces[0] = head .. length .. "\r\n\r\n"
  return table.concat(pieces, "", 0)
end

function response(status, _, body)
  answers:write(status, " ", body, "\0")
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  io.write(string.format("%d %d %d\n", summary.requests, summary.duration, failed))
end
