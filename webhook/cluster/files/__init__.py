"""Snapshots and manifests as a `Source`."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from webhook.cluster.files.documents import STDIN, Document, FileError, Header, objects_in, read_text
from webhook.cluster.kinds import POLICIES, ApiKind
from webhook.cluster.source import Source, T, hand_over
from webhook.model.objects import Meta, Pod
from webhook.resources import QuantityError

SUFFIXES = (".yaml", ".yml", ".json")
_CLUSTER_SCOPED = {
    "Node",
    "NodeMetrics",
    "NodeResourceTopology",
    "Namespace",
    "PriorityClass",
    "RuntimeClass",
}


class Files(Source):
    """Files, folders, or `-` for stdin. Of two objects with one name, the later counts."""

    def __init__(self, paths: Sequence[Path], namespace: str = "default", recursive: bool = True) -> None:
        self.namespace = namespace
        self.texts: list[str] = []
        """Of each file, in the order read."""
        self._kinds: dict[tuple[str | None, str], dict[tuple[str, str], Document]] = {}
        for path in paths:
            found = False
            for file in _files(path, recursive):
                name = "stdin" if file == STDIN else str(file)
                self.texts.append(read_text(file, name))
                for header, document in objects_in(name, self.texts[-1]):
                    self._add(header, document)
                    found = True
            if not found:
                raise FileError(f"{'stdin' if path == STDIN else path}: it holds no Kubernetes objects")

    def read(
        self,
        kind: ApiKind[T],
        into: Callable[[T], object],
        namespace: str = "",
        hint: Mapping[str, str] | None = None,
    ) -> bool:
        documents = self._documents(kind)
        for (its_namespace, _), document in documents.items():
            if namespace in ("", its_namespace):
                read_document(kind, document, its_namespace, into)
        return bool(documents)

    def custom_objects(self) -> Iterator[tuple[str, str, Document]]:
        """The kind, namespace and document of each object whose kind comes from someone's CRD."""
        for (group, kind), documents in self._kinds.items():
            if group and "." in group and not group.endswith(".k8s.io") and group != POLICIES.group:
                yield from ((kind, namespace, each) for (namespace, _), each in documents.items())

    def _documents(self, kind: ApiKind[T]) -> dict[tuple[str, str], Document]:
        """A slip in `kind` or `apiVersion` must not make an object vanish from a report."""
        found: dict[tuple[str, str], Document] = {}
        for (group, name), documents in self._kinds.items():
            ours = group in (kind.group, None)
            # Groups with a domain may reuse Kubernetes' names: Longhorn has a Node.
            foreign = group and "." in group and not group.startswith("nodeshare.")
            if _letters(name) == kind.name.lower() and (ours or not foreign):
                if name != kind.name or not ours:
                    problem = f"this should be 'kind: {kind.name}' with 'apiVersion: {kind.api_version}'"
                    raise next(iter(documents.values())).error(problem, ("kind" if ours else "apiVersion",))
                found |= documents
        return found

    def _add(self, header: Header, document: Document) -> None:
        group = header.api_version.rpartition("/")[0] if header.api_version else None
        documents = self._kinds.setdefault((group, header.kind), {})
        meta = header.metadata
        namespace = "" if header.kind in _CLUSTER_SCOPED else (meta and meta.namespace) or self.namespace
        documents[namespace, (meta and meta.name) or f"unnamed {len(documents)}"] = document


def read_document(kind: ApiKind[T], document: Document, namespace: str, into: Callable[[T], object]) -> None:
    try:
        hand_over(kind, _decoded(kind, document, namespace), into)
    except QuantityError as error:
        raise document.quantity_error(error) from error


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKC", name).lower()))


def _files(path: Path, recursive: bool) -> Iterator[Path]:
    if path == STDIN or not path.is_dir():
        yield path
        return
    for file in sorted(path.rglob("*") if recursive else path.glob("*")):
        # Hidden folders belong to tools such as git, and macOS packs a binary `._NAME` beside each file.
        hidden = any(part.startswith(".") for part in file.relative_to(path).parent.parts)
        if file.suffix.lower() in SUFFIXES and file.is_file() and not (hidden or file.name.startswith("._")):
            yield file


def _decoded(kind: ApiKind[T], document: Document, namespace: str) -> T:
    try:
        obj = document.decode(kind.struct)
        if kind.name == POLICIES.name:
            from webhook.cluster.files.policy_schema import check_policy  # jsonschema is slow to import

            check_policy(document, kind.api_version)
            obj = msgspec.convert(document.fields(), kind.struct)  # without settings that have no value
    except RecursionError:
        raise FileError(f"{document.file}: it is nested too deeply") from None
    if not obj.metadata.name and not obj.metadata.generate_name:
        raise document.error(f"this {kind.name} has no metadata.name")
    if isinstance(obj, Pod):
        names = [each.name for each in obj.spec.containers + obj.spec.init_containers]
        if len(set(names)) < len(names):  # sizes go by name, so the pod's total would be wrong
            raise document.error("each container needs a name of its own", ("spec", "containers"))
    _trust_owner(obj.metadata)
    obj.metadata.namespace = namespace
    return obj


def _trust_owner(meta: Meta) -> None:
    """An only owner with no uid was written by hand, by someone who means the controller."""
    if len(meta.owner_references) == 1 and not meta.owner_references[0].uid:
        meta.owner_references[0].controller = True
