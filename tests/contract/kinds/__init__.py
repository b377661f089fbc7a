"""Each module here describes one structure as `KIND`, a `contract.kind.Kind`."""
