"""Telling whether patients also set a profile's thresholds, without storing their IDs."""

import hashlib
from collections.abc import Iterable

from pipeline.datasets.labels import patient_key
from pipeline.models.reference import Reference
from pipeline.models.site import PatientHashes

_ROUNDS = 2000  # patient IDs are short, so each guess is made to cost about a millisecond
_BYTES = 6


def hash_patients(patients: Iterable[str], reference: Reference) -> PatientHashes:
    """The salt follows from the site's reference, so the same films give the same profile."""
    salt = hashlib.sha256(repr(reference.mean).encode()).hexdigest()[:32]
    return PatientHashes(salt=salt, hashes=tuple(sorted({_hash(p, salt) for p in set(patients)})))


def count_shared(patients: Iterable[str], stored: PatientHashes) -> int:
    return len({_hash(patient, stored.salt) for patient in set(patients)} & set(stored.hashes))


def _hash(patient: str, salt: str) -> str:
    key = patient_key(patient).encode(errors="backslashreplace")
    return hashlib.pbkdf2_hmac("sha256", key, salt.encode(), _ROUNDS, _BYTES).hex()
