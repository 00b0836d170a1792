"""A bridge in the run's own network namespace, which has no way out."""

from contextlib import suppress

from sandbox.control_plane.programs import SERVICE_RANGE
from sandbox.host.images import output_of
from sandbox.host.tools import ToolError

GATEWAY = "10.77.0.1"
POD_RANGE = "10.78.0.0/16"
_BRIDGE = "nodes"


def address_of(number: int) -> str:
    return f"10.77.0.{10 + number}"


def pod_range_of(number: int) -> str:
    return f"10.78.{number}.0/24"


def lay_out(numbers: range) -> None:
    if (links := output_of("ip", "-brief", "link", "show", "up")) or output_of("ip", "route"):
        raise RuntimeError(f"this must run in a network namespace of its own, and here is {links}")
    _ip("link set lo up")
    _ip(f"link add {_BRIDGE} address {_hardware_address(0)} type bridge")
    _ip(f"address add {GATEWAY}/24 dev {_BRIDGE}")
    _ip(f"link set {_BRIDGE} up")
    output_of("sysctl", "net.ipv4.ip_forward=1", "net.ipv4.conf.all.send_redirects=0")
    output_of("sysctl", f"net.ipv4.conf.{_BRIDGE}.send_redirects=0")
    for number in numbers:
        _ip(f"route add {pod_range_of(number)} via {address_of(number)}")
        # As in a cloud, what is sent to a dead node vanishes. A failed ARP request would tell the sender at once.
        _ip(f"neighbour add {address_of(number)} lladdr {_hardware_address(number)} dev {_BRIDGE} nud permanent")
    # Our clients reach Services through the first node's kube-proxy.
    _ip(f"route add {SERVICE_RANGE} via {address_of(numbers[0])}")


def plug_in(number: int, pid: int) -> None:
    _ip(f"link add node{number} type veth peer name eth0 address {_hardware_address(number)} netns {pid}")
    _ip(f"link set node{number} master {_BRIDGE} up")


def unplug(number: int) -> None:
    # The link goes by itself with a node that has ended.
    with suppress(ToolError):
        _ip(f"link delete node{number}")


def _hardware_address(number: int) -> str:
    return f"02:00:00:00:00:{number:02x}"


def _ip(command: str) -> None:
    output_of("ip", *command.split())
