// Each case is correct, but has a bug if the program gets a second argument. Above it stands
// `// KIND: part of the report`, or `// clean` if it has only the correct form.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <unistd.h>

#define OK(call) ((call) ? (fprintf(stderr, "line %d: %s\n", __LINE__, #call), exit(99)) : (void)0)

static bool bug;
static std::map<std::string, void (*)()> cases;
#define CASE(name)                                        \
    static void name();                                   \
    static void (*name##_listed)() = cases[#name] = name; \
    static void name()

static int *on_device(int count = 64) {
    int *memory;
    OK(cudaMalloc(&memory, 4 * count));
    OK(cudaMemset(memory, 0, 4 * count));
    OK(cudaDeviceSynchronize());
    return memory;
}

int main(int count, char **arguments) {
    bug = count > 2;
    cases.at(arguments[1])();
    cudaDeviceSynchronize();
}
