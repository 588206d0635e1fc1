"""A card for a chart of 2,000 Observations, all fetched in ten pages from a server on loopback.

python -m benchmarks.long_chart
"""

import tempfile
import time
from pathlib import Path
from statistics import median

import httpx

from benchmarks.load import running
from tests.ehr.charts import STUDY, call, mmse, patient
from tests.ehr.fhir_server import authorised, fhir_server
from tests.support import make_records, train

OBSERVATIONS, ROUNDS, MOST_MS = 2_000, 15, 500


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, fhir_server() as ehr:
        folder = Path(scratch)
        train(make_records(400), rule="blend", **STUDY).save(folder / "models/memory")
        flags = "--models", str(folder / "models"), "--records", str(folder / "records.db")
        chart = [mmse(20 + n % 10, 10 + n / 6) for n in range(OBSERVATIONS - 1)]
        body, times = authorised(ehr, call(patient()) | {"prefetch": None}), []
        with (
            running(folder, "reticent", "serve", *flags, "--fhir-server", ehr.url) as server,
            httpx.Client(base_url=server.url, trust_env=False) as client,
        ):
            for score in range(ROUNDS):  # another each time, so that no prediction is reused
                ehr.resources, ehr.seconds = [patient(), *chart, mmse(score + 10, 1)], 0.0
                began = time.perf_counter()
                (card,) = client.post("/cds-services/memory", json=body).json()["cards"]
                times.append(1000 * (time.perf_counter() - began - ehr.seconds))
                assert f"MMSE: {score + 10} " in card["detail"]
    print(f"Without the EHR's time: median {median(times):.0f} ms, slowest {max(times):.0f} ms.")
    raise SystemExit(max(times) > MOST_MS)


if __name__ == "__main__":
    main()
