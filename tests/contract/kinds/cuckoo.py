import maybeset as ms
from contract.kind import Kind

KIND = Kind("cuckoo", ms.CuckooFilter, deleting=True)
