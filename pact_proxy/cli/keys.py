"""`pact-proxy keys`: a client for the key routes of a running proxy."""

from typing import Any
from urllib.parse import quote

import click
import httpx
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pact_proxy.cli.home import kept_master_key


@click.group()
@click.option(
    "--url", envvar="PACT_URL", default="http://127.0.0.1:4000", show_default=True, show_envvar=True
)
@click.option(
    "--master-key",
    envvar="LITELLM_MASTER_KEY",
    show_envvar=True,
    help="By default, the generated one.",
)
@click.pass_context
def keys(context: click.Context, url: str, master_key: str | None) -> None:
    """Issue keys and switch their policies, on a running proxy."""
    context.obj = (
        url.rstrip("/").removesuffix("/v1"),
        (master_key or kept_master_key() or "").strip(),
    )


@keys.command()
@click.argument("name")
@click.option("--policy", help="By default, the proxy's.")
@click.option("--team", help="Keys of one team share their history and channels.")
@click.option(
    "--allow", multiple=True, metavar="P", help="A policy that x-pact-policy may pick. May repeat."
)
def create(name: str, policy: str | None, team: str | None, allow: tuple[str, ...]) -> None:
    """Issue a key, and print it."""
    new = {"name": name, "policy": policy, "team": team, "allowed_policies": allow}
    click.echo(_call("POST", "keys", new)["key"])
    click.echo("Keep it now: only its hash is stored.", err=True)


@keys.command("list")
def list_keys() -> None:
    """Show the keys and their policies."""
    table = Table("Name", "Policy", "Override", "Team", "May pick", box=None)
    everyone = _call("GET", "overrides")["all"]
    for key in _call("GET", "keys"):
        cells = key["name"], key["policy"] or "(default)", everyone or key["override"], key["team"]
        table.add_row(*(Text(cell or "") for cell in (*cells, ", ".join(key["allowed_policies"]))))
    Console().print(table)


@keys.command("set")
@click.argument("name")
@click.argument("policy")
def set_policy(name: str, policy: str) -> None:
    """Give the key NAME another policy."""
    key = _call("PATCH", f"keys/{quote(name, safe='')}", {"policy": policy})
    but = f", once its override to {key['override']} ends" if key["override"] else ""
    click.echo(f"{name} uses {policy}{but}.")


@keys.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Refuse the key NAME from now on."""
    _call("DELETE", f"keys/{quote(name, safe='')}")
    click.echo(f"{name} is revoked.")


@keys.command()
@click.argument("policy", required=False)
@click.option("--key", metavar="NAME", help="Override this key alone, not all.")
@click.option("--end", is_flag=True, help="End the override.")
def override(policy: str | None, key: str | None, end: bool) -> None:
    """Put all keys, or one, on POLICY, whatever else is set."""
    if bool(policy) == end:
        raise click.UsageError("Give either a policy or --end.")
    path = "overrides" if key is None else f"overrides/{quote(key, safe='')}"
    now = _call("DELETE", path) if end else _call("PUT", path, {"policy": policy})
    pairs = {"all keys": now["all"], **now["keys"]}
    click.echo(
        "\n".join(f"{who}: {what}" for who, what in pairs.items() if what) or "No overrides."
    )


def _call(method: str, path: str, body: object = None) -> Any:
    url, key = click.get_current_context().obj
    if not key:
        raise click.ClickException("Set LITELLM_MASTER_KEY to the proxy's master key.")
    try:
        headers = {"authorization": f"Bearer {key}"}
        response = httpx.request(method, f"{url}/pact/{path}", json=body, headers=headers)
        answer = response.json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError):
        raise click.ClickException(f"No pact-proxy answers at {url}. Name it with --url.") from None
    if not response.is_success:
        raise click.ClickException(
            str(answer.get("detail") or answer.get("error", {}).get("message"))
        )
    return answer
