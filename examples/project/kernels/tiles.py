import io

import cuda.tile as ct
from cuda.tile import compilation

TILE = 128


@ct.kernel
def double(source, result):
    ct.store(result, (ct.bid(0),), 2 * ct.load(source, (ct.bid(0),), (TILE,)))


def bytecode(version, target):
    array = compilation.ArrayConstraint(
        ct.float32, 1, index_dtype=ct.int32, stride_lower_bound_incl=0, alias_groups=(), may_alias_internally=False
    )
    signature = compilation.KernelSignature([array, array], compilation.CallingConvention.cutile_python_v1(), "double")
    options = {"gpu_code": target, "output_format": "tileir_bytecode", "bytecode_version": str(version)}
    compilation.export_kernel(double, [signature], output := io.BytesIO(), **options)
    return output.getvalue()
