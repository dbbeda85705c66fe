"""What the race check can tell about an instruction from the code round it."""

from collections import defaultdict

from ptxlab._tools.listing import StepListing


def first_guesses(code: StepListing) -> set[int]:
    """The plain loads that start a loop round a compare-and-swap, which finds out if their value is stale."""
    swaps = [each for each in code.statements if each.shape.effects.traits.swaps_if_equal]
    pending, seen, loads = [each.inputs[-2].register for each in swaps], set[int | None](), set[int]()
    while pending:
        if (register := pending.pop()) in seen:
            continue
        seen.add(register)
        for position in code.writers.get(register, ()):
            writer = code.statements[position]
            if writer.shape.effects.traits.is_move:
                pending += [term.register for term in writer.inputs]
            elif writer.shape.effects.access == "load":
                loads.add(position)
    return loads


def unfenced_products(code: StepListing) -> set[int]:
    """Those that can be reached with no fence since the start, or since arithmetic on their registers."""
    statements, predecessors = code.statements, defaultdict(list)
    for position in range(len(statements)):
        for successor in code.successors(position) if "end" not in statements[position].shape.effects.asks else ():
            predecessors[successor].append(position)

    def lacks_fence(product: int) -> bool:
        own = statements[product]
        # Its descriptors and its switch are read at once.
        registers = {term.register for term in (*own.outputs, *own.inputs) if term.bits == 32} - {None}
        pending, seen = [product], {product}
        while pending:
            if (position := pending.pop()) == 0:
                return True
            for before in set(predecessors[position]) - seen:
                seen.add(before)
                traits, outputs = statements[before].shape.effects.traits, statements[before].outputs
                # ptxas merges the two sides of a move.
                if not (traits.adds_if or traits.is_move) and any(each.register in registers for each in outputs):
                    return True
                pending += [] if traits.fences_products else [before]
        return False

    return {place for place, each in enumerate(statements) if each.shape.effects.traits.adds_if and lacks_fence(place)}
