// Questions to the driver and the runtime. A program prints each with its answer, for the topic that its argument names.
// Nothing here says what is right: test_answers.py compares the answers with those that a GPU gave.
#include <cuda.h>
#include <cuda_runtime.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

static void answer(const char *question, const std::string &value) {
    printf("%s -> %s\n", question, value.c_str());
    fflush(stdout);
}
static void answer(const char *question, long long value) { answer(question, std::to_string(value)); }
static std::string both(long long first, long long second) { return std::to_string(first) + " " + std::to_string(second); }

#define ASK(...) (answer(#__VA_ARGS__, (__VA_ARGS__)), cudaGetLastError())
// The status, and then what the call has written.
#define ASK_FOR(result, ...) (answer(#result " of " #__VA_ARGS__, [&] { long long status = (__VA_ARGS__); return both(status, status ? 0 : (long long)(result)); }()), cudaGetLastError())
#define OK(...) ([&] { if (int status = (__VA_ARGS__)) answer("set-up " #__VA_ARGS__, status), exit(2); }())
#define CALL(...) [&] { return (int)(__VA_ARGS__); }

static std::map<std::string, void (*)()> topics;
#define TOPIC(name) static void name(); static void (*name##_listed)() = topics[#name] = name; static void name()

__global__ void nothing() {}
__global__ void put(int *where) { *where = 1; }
__device__ int variable[4];
static void host_function(void *) {}

static cudaStream_t s, t;
static cudaEvent_t e, f;
static int *device, *pinned, *managed, pageable[1024], number;
static void *pointer;
static size_t size;
static const cudaMemLocation on_device{cudaMemLocationTypeDevice, 0}, on_host{cudaMemLocationTypeHost, 0};

static void start() {
    OK(cudaMalloc(&device, 4096));
    OK(cudaMallocHost(&pinned, 4096));
    OK(cudaMallocManaged(&managed, 8192));
    OK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithFlags(&t, cudaStreamNonBlocking));
    OK(cudaEventCreate(&e));
    OK(cudaEventCreate(&f));
    // Loading a kernel is not what is asked about.
    nothing<<<1, 1>>>();
    put<<<1, 1>>>(device);
    OK(cudaDeviceSynchronize());
}

static int launch(cudaStream_t stream) { return nothing<<<1, 1, 0, stream>>>(), cudaGetLastError(); }

template <class F> cudaGraph_t captured(F work) {
    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
    OK(work());
    OK(cudaStreamEndCapture(s, &graph));
    return graph;
}

static cudaGraphExec_t instance(cudaGraph_t graph, int flags = 0) {
    cudaGraphExec_t made;
    OK(cudaGraphInstantiate(&made, graph, flags));
    return made;
}

template <class F> int on_another_thread(F call) {
    int result;
    std::thread([&] { result = call(); }).join();
    return result;
}

int main(int, char **arguments) { topics.at(arguments[1])(); }
