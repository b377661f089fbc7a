"""An output folder that is local or in a bucket."""

from support.corpora import contents, evidence_of


class Output:
    """The folder `name`, in the bucket or else in `tmp_path`."""

    def __init__(self, tmp_path, name, store=None):
        self._folder, self._name, self._store = tmp_path / name, name, store
        self.location = store.url(name) if store else str(self._folder)

    def _under(self, name):
        if not self._store:
            return contents(self._folder.parent / name)
        paths = (path for path in self._store.paths() if path.startswith(f"{name}/"))
        return {path[len(name) + 1 :]: self._store.get(path) for path in paths if path[-1] != "/"}

    def files(self):
        return self._under(self._name)

    def require_as(self, out):
        """Also the lists of evidence, and that nothing is left in staging."""
        assert self.files() == contents(out)
        ours, theirs = self._under(f".maybeset/{self._name}"), contents(evidence_of(out))
        assert ours.keys() - {"outputs.json"} == theirs.keys()
        assert all(ours[name] == theirs[name] for name in theirs if name.endswith(".log"))
        everything = self._store.paths() if self._store else self._folder.parent.rglob("*")
        assert not [path for path in everything if f"{self._name}/.maybeset-work" in str(path)]
