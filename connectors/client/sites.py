"""The other sites that this one trusts. Keys are base64."""

from base64 import b64encode
from collections.abc import Sequence
from typing import NotRequired, TypedDict

from .adopted import site_key_in
from .base import BaseClient
from .results import Identity


class SiteChanged(TypedDict):
    site: str
    channels: NotRequired[list[str]]
    missing_peers: NotRequired[list[str]]


class Trusted(Identity):
    peers: list[str] | None


class SitesClient(BaseClient):
    def site_id(self) -> Identity:
        site_key = site_key_in(self._site_summary())
        return {"site": self.site, "site_key": b64encode(site_key).decode()}

    def site_add(
        self, site: str, site_key: str, *, peers: Sequence[str] | None = None
    ) -> SiteChanged:
        """Trust a site's key: for all local peers, or only for `peers`."""
        for peer in peers or ():
            self.require_peer(peer)
        return self.call({"op": "site.add", "site": site, "site_key": site_key, "peers": peers})

    def site_remove(self, site: str) -> SiteChanged:
        """The result lists the SDS `channels` that were shared with the site until now."""
        return self.call({"op": "site.remove", "site": site})

    def site_list(self) -> list[Trusted]:
        return [Trusted(site=site, **terms) for site, terms in sorted(self._trusted().items())]
