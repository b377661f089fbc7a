import maybeset as ms
from contract.kind import Kind

KIND = Kind("fuse", ms.FuseFilter, mutable=False)
