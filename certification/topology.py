"""The shape of a product's lineage, and the registry that pins it."""

from collections.abc import Iterable, Sequence

import rfc8785

from certification.governance import Authorities, Registration, Registry
from certification.policy import Policy
from certification.records import Gate, Product
from certification.values import digest, sha256


def topology_hash(product: Product, gates: Iterable[Gate]) -> str:
    """Covers the edges with their kinds and roles, and nothing that a run changes."""
    edges = sorted({_edge(gate) for gate in gates})
    return sha256(rfc8785.dumps({"product": product.id, "consumer": product.consumer, "edges": edges}))


def _edge(gate: Gate) -> tuple[str, ...]:
    """A gate with no role has the form that registries have pinned since the first release."""
    edge = (gate.id, gate.kind.value, gate.upstream, gate.downstream)
    if gate.role:
        return (*edge, gate.role.value)
    return edge


def registration(product: Product, gates: Iterable[Gate]) -> Registration:
    """The product's entry in the registry."""
    return Registration(
        topology_hash=topology_hash(product, gates),
        criticality=product.criticality,
        domain=product.domain,
        audiences=product.audiences,
        rules=product.rules,
    )


def register(
    products: Iterable[tuple[Product, Iterable[Gate]]], policy: Policy, authorities: Authorities
) -> Registry:
    """The registry that pins these products with their gates, the policy and the authorities."""
    return Registry(
        policy_hash=digest(policy),
        authorities_hash=digest(authorities),
        products={product.id: registration(product, gates) for product, gates in products},
    )


def downstream_of(node: str, gates: Sequence[Gate]) -> list[str]:
    """The node and all that it feeds, nearest first."""
    reached = [node]
    # Breadth first: the loop goes on to the nodes that it appends.
    for current in reached:
        fed = {gate.downstream for gate in gates if gate.upstream == current}
        reached.extend(sorted(fed - set(reached)))
    return reached


def in_flow_order(gates: Sequence[Gate], consumer: str) -> list[Gate]:
    """Each gate after those that feed it, one branch at a time. Gates that lead nowhere come last."""
    ordered: dict[str, Gate] = {}
    visited: set[str] = set()

    def visit(node: str) -> None:
        visited.add(node)
        incoming = [gate for gate in gates if gate.downstream == node]
        for gate in sorted(incoming, key=lambda gate: gate.id):
            if gate.upstream not in visited:
                visit(gate.upstream)
            ordered.setdefault(gate.id, gate)

    visit(consumer)
    for gate in gates:
        ordered.setdefault(gate.id, gate)
    return list(ordered.values())
