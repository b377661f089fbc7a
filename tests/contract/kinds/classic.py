import maybeset as ms
from contract.kind import Kind

KIND = Kind("classic", ms.ClassicBloomFilter)
