"""A result object on its way out."""

from pydicom import Dataset, dcmread

from dicom_out.priority import tag_priority
from node.ledger.deliveries import Parcel
from node.storage.spool import Spool, object_file
from pipeline.base.verdict import Outcome


def stored_object(spool: Spool, parcel: Parcel) -> Dataset:
    """The object as it was built, but never with a lower priority than its study has by now."""
    dataset = dcmread(spool.results(parcel.case_id, parcel.attempt) / object_file(parcel.item))
    if parcel.outcome is Outcome.ABSTAIN and parcel.study_is_positive:
        tag_priority(dataset, Outcome.POSITIVE)
    return dataset
