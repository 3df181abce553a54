"""A result object on its way out."""

from pydicom import Dataset, dcmread

from dicom_out.priority import tag_priority
from node.ledger.deliveries import Delivery
from node.storage.spool import Spool, object_file


def stored_object(spool: Spool, delivery: Delivery) -> Dataset:
    """The object as it was built, but never with a lower priority than its study has by now."""
    dataset = dcmread(
        spool.results(delivery.case_id, delivery.attempt) / object_file(delivery.item)
    )
    if delivery.urgency.raises:
        tag_priority(dataset, delivery.study_urgency)
    return dataset
