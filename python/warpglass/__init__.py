"""Profile GPU work from Python, and read warpglass's traces.

    warpglass.standby()                 # before Vulkan or OpenCL is first used

    with warpglass.profile() as p:
        with warpglass.zone("forward"):
            step()
    print(p)

    warpglass.open("run.wgt").rows()    # for pandas, Polars and DuckDB

`profile` cannot record CUDA. Run such a program with `warpglass record`, where zones work too.
"""

from ._command import Error
from ._profile import Profile, profile, standby
from ._table import Table
from ._trace import Trace, open
from ._zones import zone

__all__ = ["Error", "Profile", "Table", "Trace", "open", "profile", "standby", "zone"]
