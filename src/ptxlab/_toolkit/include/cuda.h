// The toolkit's, with its functions declared for the device, since NVRTC refuses any others.
#include <ptxlab_cuda.h>
