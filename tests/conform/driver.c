/* A small libcuda and ptx_run for tests. It has only what the recorder calls, and driver.py runs its kernels. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The process that loads this is Python. */
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
int PyRun_SimpleString(const char *code);

static const char MAGIC[] = "\177ELF pretend\n";
static int sticky;
static char *linked;

static int launch(const char *ptx, uint64_t in, uint64_t out, int rows) {
    char code[200];
    snprintf(code, sizeof code, "from conform import driver; driver.launch(%lu, %lu, %lu, %d)", (uint64_t)ptx, in, out, rows);
    int state = PyGILState_Ensure(), failed = PyRun_SimpleString(code);
    PyGILState_Release(state);
    return failed;
}

void ptx_run(const char *ptx, int count, void **args, int bx, int by, int bz, int gx, int gy, int gz, int shared) {
    if (count != 2 || launch(ptx, (uint64_t)args[0], (uint64_t)args[1], bx * by * bz * gx * gy * gz)) abort();
}

#ifdef SAYS_IT_IS_PTXLAB
const int ptxlab_driver = 1;
#endif

int cuInit(unsigned flags) { return getenv("DRIVER_HAS_NO_GPU") ? 100 : 0; }
int cuGetErrorName(int error, const char **name) {
    *name = error == 100 ? "CUDA_ERROR_NO_DEVICE" : error == 218 ? "CUDA_ERROR_INVALID_PTX" : "CUDA_ERROR_LAUNCH_FAILED";
    return 0;
}
int cuDriverGetVersion(int *version) { return *version = 12080, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0, 0; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "Test <b>GPU</b>"), 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { return *value = attribute == 75 ? 8 : 6, 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &sticky, 0; }
int cuCtxSetCurrent(void *context) { return context == &sticky ? 0 : 201; }
int cuCtxSynchronize(void) { return sticky; }

static char *error_log;
int cuLinkCreate_v2(unsigned count, int *options, void **values, void **state) {
    for (unsigned i = 0; i < count; i++)
        if (options[i] == 5) error_log = values[i];
    return *state = &linked, sticky;
}
int cuLinkAddData_v2(void *state, int type, char *data, size_t size, const char *name, unsigned count, int *options, void **values) {
    const char *refused = getenv("DRIVER_REFUSES");
    const char *newest = getenv("DRIVER_NEWEST_PTX");
    if (newest && atof(data + strlen(".version")) > atof(newest)) return 222;
    if (type != 1 || size != strlen(data) + 1) return 1;
    if (refused && strstr(data, refused)) return strcpy(error_log, "not on this GPU"), 218;
    linked = strcat(strcpy(malloc(sizeof MAGIC + size), MAGIC), data);
    return 0;
}
int cuLinkComplete(void *state, void **image, size_t *size) { return *image = linked, *size = strlen(linked), 0; }
int cuLinkDestroy(void *state) { return free(linked), linked = NULL, 0; }

int cuModuleLoadData(void **module, const char *image) {
    *module = strdup(image + (strncmp(image, MAGIC, strlen(MAGIC)) ? 0 : strlen(MAGIC)));
    return sticky;
}
int cuModuleGetFunction(void **function, void *module, const char *name) { return *function = module, strcmp(name, "op") ? 500 : 0; }
int cuModuleUnload(void *module) { return free(module), 0; }

/* Like a GPU's, fresh memory is not zero. */
int cuMemAlloc_v2(uint64_t *address, size_t size) { return *address = (uint64_t)memset(malloc(size), 0xAB, size), sticky; }
int cuMemFree_v2(uint64_t address) { return free((void *)address), sticky; }
int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t size) { return memcpy((void *)to, from, size), sticky; }
int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t size) { return memcpy(to, (void *)from, size), sticky; }

int cuLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared,
                   void *stream, void **parameters, void **extra) {
    if (launch(function, *(uint64_t *)parameters[0], *(uint64_t *)parameters[1], gx * gy * gz * bx * by * bz)) sticky = 719;
    return 0;
}
