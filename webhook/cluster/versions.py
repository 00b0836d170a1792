"""During a listing, an object can arrive by a page, by the watch and by a read ahead, in any order."""

from collections import defaultdict

Key = tuple[str, str]


class Versions:
    """The etcd revision as of which the cache knows an object, or that there is none, if not from the listing."""

    def __init__(self) -> None:
        self._of_objects: dict[str, dict[str, int]] = defaultdict(dict)
        self._of_namespaces: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._of_objects or self._of_namespaces)

    def knows_better(self, key: Key, version: int) -> bool:
        namespace, name = key
        names = self._of_objects.get(namespace)
        return max(names.get(name, 0) if names else 0, self._of_namespaces.get(namespace, 0)) > version

    def advance(self, key: Key, version: int) -> bool:
        """Whether the cache should take word of the object as of this version. If so, it is taken to have done so."""
        if self.knows_better(key, version):
            return False
        self._of_objects[key[0]][key[1]] = version
        return True

    def advance_namespace(self, namespace: str, version: int) -> None:
        self._of_namespaces[namespace] = max(version, self._of_namespaces.get(namespace, 0))
        names = self._of_objects[namespace]
        self._of_objects[namespace] = {name: later for name, later in names.items() if later > version}
