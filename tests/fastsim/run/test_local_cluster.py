import os

import psutil
import pytest
from distributed import Client, Security

from fastsim.run.local_cluster import local_cluster


def listening(process):
    return {each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN}


def test_it_opens_only_its_own_ports_and_only_to_its_own_key(tmp_path):
    before = listening(psutil.Process())
    with local_cluster(1, tmp_path) as (client, _):
        worker = psutil.Process(client.submit(os.getpid).result())
        ports = (listening(psutil.Process()) - before) | listening(worker)
        assert [address.ip for address in ports] == ["127.0.0.1"] * 3  # the scheduler, the worker and its nanny
        (described,) = client.scheduler_info()["workers"].items()
        addresses = client.scheduler.address, described[0], described[1]["nanny"]
        assert set(addresses) == {f"tls://127.0.0.1:{address.port}" for address in ports}
        for protocol, security in ("tcp", None), ("tls", Security.temporary()):
            with pytest.raises((OSError, RuntimeError)):
                Client(addresses[0].replace("tls", protocol), security=security, timeout=1, set_as_default=False)
