"""Directives and other features of a module's text that not every header allows."""

from typing import NamedTuple


class Directive(NamedTuple):
    floor: str
    example: str
    """One line at the top level of a module. Each `@` becomes a name of its own."""
    runs: bool = True
    withdrawn: str | None = None


DIRECTIVES = {
    ".address_size": Directive("2.3", ".address_size 64"),
    ".extern": Directive("1.0", ".extern .global .b32 @;"),
    ".visible": Directive("1.0", ".visible .global .b32 @;"),
    ".weak": Directive("3.1", ".weak .global .b32 @;"),
    ".common": Directive("5.0 (5.0 sm_20)", ".common .global .b32 @;"),
    ".entry": Directive("1.0", ".entry @ { }"),
    ".entry(.param)": Directive("1.4", ".entry @(.param .b32 x) { }"),
    ".func": Directive("1.0", ".func @ { }"),
    ".func(.param)": Directive("2.0 sm_20", ".func @(.param .b32 x) { }"),
    ".func(.param[])": Directive("6.0 sm_30", ".func @(.param .b8 x[]) { }"),
    ".ptr": Directive("2.2", ".entry @(.param .u64 .ptr .global x) { }"),
    ".alias": Directive("6.3 sm_30", ".func @_() { } .func @(); .alias @, @_;"),
    ".managed": Directive("4.0 sm_30", ".global .attribute(.managed) .b32 @;"),
    ".unified": Directive("8.0 sm_90", ".global .attribute(.unified(1, 2)) .b32 @;"),
    ".b128": Directive("8.3 sm_70", ".entry @ { .reg .b128 x; }"),
    ".f16x2": Directive("4.2 sm_53", ".entry @ { .reg .f16x2 x; }"),
    ".tex": Directive("1.0", ".tex .u64 @;", runs=False, withdrawn="1.5"),
    ".texref": Directive("1.5", ".global .texref @;", runs=False),
    ".surfref": Directive("1.5", ".global .surfref @;", runs=False),
    "generic()": Directive("3.1", ".global .b32 @_; .global .u64 @ = generic(@_);"),
    "mask()": Directive("7.1", ".global .b32 @_; .global .u8 @ = 0xff(@_);"),
    ".branchtargets": Directive("6.0 sm_30 (2.1 sm_20)", ".entry @ { t: .branchtargets l; l: exit; }"),
    ".calltargets": Directive("2.1 sm_20", ".func @_ { } .entry @ { t: .calltargets @_; }"),
    ".callprototype": Directive("2.1 sm_20", ".entry @ { t: .callprototype _; }"),
    ".maxnreg": Directive("1.3", ".entry @ .maxnreg 32 { }"),
    ".maxntid": Directive("1.3", ".entry @ .maxntid 32 { }"),
    ".maxnctapersm": Directive("1.3", ".entry @ .maxnctapersm 1 { }", withdrawn="2.1"),
    ".reqntid": Directive("2.1", ".entry @ .reqntid 32 { }"),
    ".minnctapersm": Directive("2.0", ".entry @ .minnctapersm 1 .maxntid 32 { }"),
    ".reqnctapercluster": Directive("7.8 sm_90", ".entry @ .reqnctapercluster 2 { }"),
    ".explicitcluster": Directive("7.8 sm_90", ".entry @ .explicitcluster  { }"),
    ".maxclusterrank": Directive("7.8 sm_90", ".entry @ .maxclusterrank 2 { }"),
    ".blocksareclusters": Directive("9.0 sm_90", ".entry @ .blocksareclusters .reqntid 32 .reqnctapercluster 2 { }"),
    ".minperctamemory": Directive("9.4 sm_80", ".entry @ .minperctamemory 16 { }", runs=False),
    ".noreturn": Directive("6.4 sm_30", ".func @ .noreturn  { }"),
    ".abi_preserve": Directive("9.0 sm_80", ".func @ .abi_preserve 8 { }"),
    ".abi_preserve_control": Directive("9.0 sm_80", ".func @ .abi_preserve_control 2 { }"),
    ".pragma": Directive("2.0", '.pragma "nounroll";'),
    "used_bytes_mask": Directive(
        "8.3 sm_50", '.entry @ { .reg .b32 x; .pragma "used_bytes_mask 7"; ld.local.b32 x, [0]; }'
    ),
    "enable_smem_spilling": Directive("8.7 sm_75 (9.0 sm_75)", '.entry @ { .pragma "enable_smem_spilling"; }'),
    "frequency": Directive("9.0 (9.0 sm_75)", '.entry @ { .pragma "frequency 2"; exit; }'),
    ".file": Directive("1.0", '.file 1 "a"'),
    ".file(timestamp)": Directive("3.2", '.file 2 "b", 1, 1'),
    ".loc": Directive("1.0", ".entry @ { .loc 1 1 1 exit; }"),
    # ptxas overlooks it before 4.0, so `.common` keeps the probe above that.
    ".loc(inlined_at)": Directive(
        "7.0 (7.2)",
        '.common .global .b32 @_; .file 3 "c" '
        ".entry @ { .loc 3 1 1 .loc 3 2 1, function_name .debug_str, inlined_at 3 1 1 exit; }",
    ),
    ".section": Directive("2.0", ".section .debug_info { .b8 1 }"),
    ".section(.b16)": Directive("2.0 (6.0)", ".section .debug_abbrev { .b16 1 }"),
    ".section(label)": Directive("7.0 (7.2)", ".section .debug_str { @: .b8 1 }"),
    ".language": Directive("9.2", ".entry @ .language 3 { }"),
    ".loc_intermediate": Directive("9.4", ".entry @ { .loc_intermediate 1 1 1 exit; }"),
}
"""By the name under which the parser notes each."""
