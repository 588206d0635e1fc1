"""Which parts of a model are sealed with the site's secret, and what is known without it.

``fitted_on`` has a part for each site that added patients, as a recalibration elsewhere does.
"""

from typing import Any

from reticent.model.metadata import Metadata
from reticent.persistence.site_secrets import is_sealed, opened, sealed, secret_needed


def seal_digests(document: dict[str, Any]) -> None:
    """Seal, in place, whatever could confirm a guess in the content of any format's model.json."""
    for each in (document, *document.get("others", ())):
        if each.get("fitted_on"):
            each["fitted_on"] = " ".join(map(sealed, each["fitted_on"].split()))
        if each.get("lineage"):
            each["lineage"]["basis"] = sealed(each["lineage"]["basis"])


def open_digests(metadata: Metadata) -> Metadata:
    """Open the patients' digests whose secret is here, and set the others aside."""
    parts = [opened(part) for part in metadata.fitted_on.split()]
    changes = {
        "fitted_on": " ".join(part for part in parts if not is_sealed(part)),
        "unopened": tuple(filter(is_sealed, parts)),
        "others": tuple(map(open_digests, metadata.others)),
    }
    return metadata.model_copy(update=changes)


def missing_secrets(*models: Metadata) -> list[str]:
    """Name the files without which some of these models' patients cannot be recognised."""
    return sorted({secret_needed(part) for metadata in models for part in metadata.unopened})
