/* The jobs of kernels.cu, as one would write them for a CPU. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

void triad(float *restrict a, const float *b, const float *c, int n) {
    for (int i = 0; i < n; i++) a[i] = b[i] + 3.0f * c[i];
}

void stencil(float *restrict out, const float *in, int n) {
    for (int y = 1; y < n - 1; y++)
        for (int i = y * n + 1; i < (y + 1) * n - 1; i++) out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

void transpose(float *restrict out, const float *in, int n) {
    for (int left = 0; left < n; left += 8)
        for (int y = 0; y < n; y++)
            for (int x = left; x < left + 8; x++) out[x * n + y] = in[y * n + x];
}

void reduction(float *restrict sums, const float *in, int n) {
    for (int block = 0; block < n / 256; block++) {
        float sum = 0;
        for (int i = 0; i < 256; i++) sum += in[block * 256 + i];
        sums[block] = sum;
    }
}

void scan(int *restrict out, const int *in, int n) {
    for (int first = 0; first < n; first += 256)
        for (int i = first, sum = 0; i < first + 256; i++) out[i] = sum += in[i];
}

void histogram(int *restrict bins, const unsigned char *in, int n) {
    for (int i = 0; i < n; i++) bins[in[i]]++;
}

void spmv(float *restrict y, const int *starts, const int *columns, const float *values, const float *x, int n) {
    for (int row = 0; row < n; row++) {
        float sum = 0;
        for (int j = starts[row]; j < starts[row + 1]; j++) sum += values[j] * x[columns[j]];
        y[row] = sum;
    }
}

void nbody(float (*restrict pulls)[4], const float (*bodies)[4], int n) {
    for (int i = 0; i < n; i++) {
        float pull[4] = {0};
        for (int j = 0; j < n; j++) {
            float x = bodies[j][0] - bodies[i][0], y = bodies[j][1] - bodies[i][1], z = bodies[j][2] - bodies[i][2];
            float closeness = 1 / sqrtf(x * x + y * y + z * z + 0.01f), scale = bodies[j][3] * closeness * closeness * closeness;
            pull[0] += x * scale, pull[1] += y * scale, pull[2] += z * scale;
        }
        memcpy(pulls[i], pull, sizeof pull);
    }
}

static int order(const void *a, const void *b) { return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b); }

void sort(int *restrict out, const int *in, int n) {
    memcpy(out, in, n * sizeof *in);
    for (int first = 0; first < n; first += 256) qsort(out + first, 256, sizeof *out, order);
}

void sgemm(float *restrict c, const float *a, const float *b, int n) {
    memset(c, 0, sizeof *c * n * n);
    for (int y = 0; y < n; y++)
        for (int k = 0; k < n; k++)
            for (int x = 0; x < n; x++) c[y * n + x] += a[y * n + k] * b[k * n + x];
}

void collatz(int *lengths, int n) {
    for (int i = 0; i < n; i++) {
        int length = 0;
        for (unsigned long x = i + 1; x != 1; length++) x = x % 2 ? 3 * x + 1 : x / 2;
        lengths[i] = length;
    }
}
