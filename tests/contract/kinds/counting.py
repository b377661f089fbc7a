import maybeset as ms
from contract.kind import Kind

KIND = Kind("counting", ms.CountingBloomFilter, deleting=True)
