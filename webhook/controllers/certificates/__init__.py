"""The TLS identity of `serve`, from one of three sources: our own Secret, files, or a throwaway CA."""

from webhook.controllers.certificates.files import follow_files
from webhook.controllers.certificates.identity import CertificateError, Identity, use_throwaway
from webhook.controllers.certificates.keeper import keep_secret

__all__ = ["CertificateError", "Identity", "follow_files", "keep_secret", "use_throwaway"]
