import os
from itertools import permutations
from types import SimpleNamespace

from sandgrade.witnesses.mounts import host_mounts


def test_a_sandboxs_mounts_come_in_one_order_however_the_engine_lists_them():
    places = ["/creds", "/src", "/x.sock"]
    for listed in permutations(places):
        mounts = [{"Type": "bind", "Source": f"/host{place}", "Destination": place, "RW": True} for place in listed]
        code = SimpleNamespace(shares=lambda *_: False, container={"Id": "f" * 64, "Mounts": mounts})
        assert [str(mount.target) for mount in host_mounts(code, SimpleNamespace(pid=os.getpid()))] == places
