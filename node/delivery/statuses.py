"""What a failure means, as a C-STORE status (PS3.7 C) or as a STOW-RS Failure Reason."""

DUPLICATE = 0x0111
# Azure has two of its own, for an instance that exists and for one that is still being stored.
_AZURE_EXISTS, _AZURE_BUSY = 45070, 45071
ALREADY_STORED = (DUPLICATE, _AZURE_EXISTS)

_PROCESSING_FAILURE, _RESOURCE_LIMITATION, _OUT_OF_RESOURCES = 0x0110, 0x0213, 0xA7


def is_transient(code: int) -> bool:
    passing = (_PROCESSING_FAILURE, _RESOURCE_LIMITATION, _AZURE_BUSY)
    return code in passing or code >> 8 == _OUT_OF_RESOURCES
