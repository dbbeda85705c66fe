// Texture fetches, against the formulas of the programming guide.
#include <algorithm>
#include <cmath>
#include <random>

#include "images.h"

static const float BORDER = -40;

static cudaTextureDesc sampling(int mode, int filter, bool is_normalized) {
    cudaTextureDesc sampler{};
    for (auto &each : sampler.addressMode) each = cudaTextureAddressMode(mode);
    sampler.filterMode = cudaTextureFilterMode(filter), sampler.normalizedCoords = is_normalized;
    sampler.borderColor[0] = BORDER;
    return sampler;
}

// The guide's texture, in double precision.
struct Model {
    const float *texels;
    std::vector<int> sizes;
    cudaTextureDesc sampler;

    double texel(std::vector<int> at) const {
        int index = 0;
        for (int axis = sizes.size(); axis--;) {
            int i = at[axis], n = sizes[axis], mode = sampler.addressMode[axis];
            if (mode == cudaAddressModeBorder && (i < 0 || i >= n)) return BORDER;
            int period = floor(double(i) / n), rest = i - period * n;
            if (mode == cudaAddressModeWrap && sampler.normalizedCoords) i = rest;
            if (mode == cudaAddressModeMirror && sampler.normalizedCoords) i = period % 2 ? n - 1 - rest : rest;
            index = index * n + std::clamp(i, 0, n - 1);
        }
        return texels[index];
    }

    double fetch(const std::vector<double> &point, std::vector<int> at = {}) const {
        int axis = at.size();
        if (axis == sizes.size()) return texel(at);
        double x = point[axis] * (sampler.normalizedCoords ? sizes[axis] : 1) - 0.5 * sampler.filterMode;
        at.push_back(floor(x));
        double low = fetch(point, at), alpha = round((x - floor(x)) * 256) / 256;
        if (sampler.filterMode == cudaFilterModePoint) return low;
        at.back()++;
        return (1 - alpha) * low + alpha * fetch(point, at);
    }
};

static std::mt19937 generator;

static std::vector<float> noise(int count) {
    std::vector<float> values(count);
    for (float &value : values) value = int(generator() % 2000) - 1000;
    return values;
}

// Multiples of 2^-12, so that scaling one by a texture's size is exact.
static float within(int reach) { return (int(generator() % (8192 * reach)) - 4096 * reach) / 4096.f; }

SCENARIO(every_address_and_filter_mode_in_every_geometry) {
    const int COUNT = 150, LAYERS = 3;
    const cudaExtent extents[] = {{7}, {7, 5}, {7, 5, 3}, {7, 0, LAYERS}, {7, 5, LAYERS}};
    const std::vector<int> sizes[] = {{7}, {7, 5}, {7, 5, 3}, {7}, {7, 5}};
    std::vector<float> texels = noise(7 * 5 * 3);
    float3 *points = managed(std::vector<float3>(COUNT));
    for (int geometry = 0; geometry < 5; geometry++) {
        cudaArray_t array = array_of(texels, extents[geometry], geometry > 2 ? cudaArrayLayered : 0);
        for (int choice = 0; choice < 16; choice++) {
            cudaTextureDesc sampler = sampling(choice & 3, choice >> 2 & 1, choice >> 3);
            sampler.addressMode[1] = cudaTextureAddressMode((choice + 1) % 4);
            for (int t = 0; t < COUNT; t++) {
                int reach = sampler.normalizedCoords ? 1 + t % 4 : 9;
                points[t] = {within(reach), within(reach), within(reach)};
            }
            cudaTextureObject_t texture = texture_of(resource(array), sampler);
            auto found = results<float>(COUNT, THREAD {
                float3 p = points[t];
                switch (geometry) {
                case 0: return tex1D<float>(texture, p.x);
                case 1: return tex2D<float>(texture, p.x, p.y);
                case 2: return tex3D<float>(texture, p.x, p.y, p.z);
                case 3: return tex1DLayered<float>(texture, p.x, t % 5);
                default: return tex2DLayered<float>(texture, p.x, p.y, t % 5);
                }
            });
            for (int t = 0; t < COUNT; t++) {
                int start = std::min(t % 5, LAYERS - 1) * (geometry == 3 ? 7 : geometry == 4 ? 35 : 0);
                Model model{&texels[start], sizes[geometry], sampler};
                CHECK(found[t] == float(model.fetch({points[t].x, points[t].y, points[t].z})));
            }
        }
    }
}

SCENARIO(weights_have_eight_bits_and_wild_coordinates_stay_inside) {
    auto texture = texture_of(resource(array_of<float>({0, 256, INFINITY, 9}, {4})), sampling(cudaAddressModeClamp, 1, 0));
    float *x = managed<float>({0.5f + 1 / 1024.f, 0.5f + 3 / 1024.f, 0.8f, 1.5f, 2, 1e30f, -INFINITY, NAN});
    CHECK(are(results<float>(8, THREAD { return tex1D<float>(texture, x[t]); }), {0, 1, 77, 256, INFINITY, 9, 0, 0}));
}

template <class Result, class T>
static std::vector<Result> read_all(std::vector<T> texels, cudaTextureDesc sampler = {},
                                    cudaChannelFormatDesc format = cudaCreateChannelDesc<T>()) {
    auto texture = texture_of(resource(array_of(texels, {texels.size()}, 0, format)), sampler);
    return results<Result>(texels.size(), THREAD { return tex1D<Result>(texture, t); });
}

SCENARIO(formats_and_read_modes) {
    cudaTextureDesc fractions{};
    fractions.readMode = cudaReadModeNormalizedFloat;
    CHECK(are(read_all<int4, char4>({{-128, -1, 0, 127}, {1, 2, 3, 4}}), {{-128, -1, 0, 127}, {1, 2, 3, 4}}));
    CHECK(are(read_all<uint2, ushort2>({{65535, 2}, {3, 32768}}), {{65535, 2}, {3, 32768}}));
    CHECK(are(read_all<int4, int2>({{-5, 1 << 30}}), {{-5, 1 << 30, 0, 1}}));
    CHECK(are(read_all<float4, float>({-0.f, 1e-40f}), {{-0.f, 0, 0, 1}, {1e-40f, 0, 0, 1}}));
    CHECK(are(read_all<float4, uchar4>({{0, 51, 128, 255}}, fractions), {{0, 0.2f, 128 / 255.f, 1}}));
    CHECK(are(read_all<float, signed char>({-128, -127, 64, 127}, fractions), {-1, -1, 64 / 127.f, 1}));
    CHECK(are(read_all<float2, short2>({{-32768, 100}}, fractions), {{-1, 100 / 32767.f}}));
    CHECK(are(read_all<float, unsigned short>({65535, 13107}, fractions), {1, 0.2f}));
    CHECK(are(read_all<float, unsigned short>({0x3E00, 0x8001}, {}, cudaCreateChannelDescHalf()), {1.5f, -0x1p-24f}));
    auto unorm = cudaCreateChannelDesc<cudaChannelFormatKindUnsignedNormalized8X1>();
    CHECK(are(read_all<float, unsigned char>({51}, fractions, unorm), {0.2f}));

    fractions.sRGB = 1;
    float4 colour = read_all<float4, uchar4>({{10, 128, 255, 51}}, fractions)[0];
    CHECK(fabs(colour.x - 10 / 255. / 12.92) < 1e-9 && fabs(colour.y - pow((128 / 255. + 0.055) / 1.055, 2.4)) < 1e-7);
    CHECK(colour.z == 1 && colour.w == 0.2f);
}

SCENARIO(linear_and_pitched_memory) {
    std::vector<float> texels = noise(16 * 4);
    float *memory;
    OK(cudaMalloc(&memory, sizeof(float[64])));
    OK(cudaMemcpy(memory, texels.data(), sizeof(float[64]), cudaMemcpyDefault));
    cudaResourceDesc over{cudaResourceTypeLinear};
    over.res.linear = {memory, cudaCreateChannelDesc<float2>(), sizeof(float2[3])};
    auto line = texture_of(over, sampling(cudaAddressModeWrap, 1, 1));
    auto pairs = results<float2>(5, THREAD { return tex1Dfetch<float2>(line, t - 1); });
    CHECK(are(pairs, {{}, {texels[0], texels[1]}, {texels[2], texels[3]}, {texels[4], texels[5]}, {}}));

    over.resType = cudaResourceTypePitch2D;
    over.res.pitch2D = {memory, cudaCreateChannelDesc<float>(), 5, 4, sizeof(float[16])};
    auto plane = texture_of(over, sampling(cudaAddressModeClamp, 0, 0));
    auto found = results<float>(32, THREAD { return tex2D<float>(plane, t % 8, t / 8); });
    for (int t = 0; t < 32; t++) CHECK(found[t] == texels[t / 8 * 16 + std::min(t % 8, 4)]);
}

SCENARIO(cubemaps) {
    const int COUNT = 200;
    std::vector<float> texels = counted<float>(4 * 4 * 12);
    cudaTextureDesc sampler = sampling(cudaAddressModeClamp, 0, 1);
    auto one = texture_of(resource(array_of(texels, {4, 4, 6}, cudaArrayCubemap)), sampler);
    auto two = texture_of(resource(array_of(texels, {4, 4, 12}, cudaArrayCubemap | cudaArrayLayered)), sampler);
    float3 *directions = managed(std::vector<float3>(COUNT));
    for (int t = 0; t < COUNT; t++) directions[t] = {within(3), within(3), within(3)};
    auto found = results<float2>(COUNT, THREAD {
        float3 d = directions[t];
        return float2{texCubemap<float>(one, d.x, d.y, d.z), texCubemapLayered<float>(two, d.x, d.y, d.z, 1)};
    });
    for (int t = 0; t < COUNT; t++) {
        auto [x, y, z] = directions[t];
        double table[6][3] = {{x, -z, -y}, {-x, z, -y}, {y, x, z}, {-y, x, -z}, {z, x, -y}, {-z, -x, -y}};
        int face = 0;
        for (int other = 1; other < 6; other++) face = table[other][0] > table[face][0] ? other : face;
        auto [m, across, down] = table[face];
        double expected = Model{&texels[16 * face], {4, 4}, sampler}.fetch({(across / m + 1) / 2, (down / m + 1) / 2});
        CHECK(found[t].x == expected && found[t].y == expected + 16 * 6);
    }
}

// 16 by 8 texels at first. Each of level n holds 100 n + its column.
static cudaResourceDesc pyramid() {
    cudaResourceDesc over{cudaResourceTypeMipmappedArray};
    auto format = cudaCreateChannelDesc<float>();
    OK(cudaMallocMipmappedArray(&over.res.mipmap.mipmap, &format, {16, 8}, 5));
    for (int number = 0; number < 5; number++) {
        cudaArray_t level;
        float texels[16 * 8];
        for (int at = 0; at < 16 * 8; at++) texels[at] = 100 * number + at % (16 >> number);
        OK(cudaGetMipmappedArrayLevel(&level, over.res.mipmap.mipmap, number));
        fill(level, texels);
    }
    return over;
}

SCENARIO(mipmaps) {
    cudaResourceDesc over = pyramid();
    cudaTextureDesc sampler = sampling(cudaAddressModeClamp, 0, 1);
    sampler.maxMipmapLevelClamp = 99;
    float *levels = managed<float>({-1, 0.25, 0.75, 2, 3.5, 9});
    auto at_levels = [&](cudaResourceViewDesc *view = nullptr) {
        auto texture = texture_of(over, sampler, view);
        const float *given = levels;
        return results<float>(6, THREAD { return tex2DLod<float>(texture, 0.5f, 0.5f, given[t]); });
    };
    CHECK(are(at_levels(), {8, 8, 104, 202, 400, 400}));
    sampler.mipmapFilterMode = cudaFilterModeLinear;
    CHECK(are(at_levels(), {8, 32, 80, 202, 350.5, 400}));
    cudaResourceViewDesc view{cudaResViewFormatFloat1, 16, 8, 0, 2, 3};
    CHECK(are(at_levels(&view), {202, 226.75, 276.25, 301, 301, 301}));

    // A step of 2^t texels: along x for even t, and along y for odd.
    auto texture = texture_of(over, sampler);
    auto by_slope = results<float>(5, THREAD {
        float2 across{t % 2 ? 0 : (1 << t) / 16.f, 0}, down{0, t % 2 ? (1 << t) / 8.f : 0};
        return tex2DGrad<float>(texture, 0.5f, 0.5f, across, down);
    });
    CHECK(are(by_slope, {8, 104, 202, 301, 400}));

    sampler.mipmapLevelBias = 1, sampler.minMipmapLevelClamp = 0.5, sampler.maxMipmapLevelClamp = 3;
    CHECK(are(at_levels(), {56, 128.5, 177.5, 301, 301, 301}));
}

SCENARIO(the_slope_of_a_direction_chooses_the_level_of_a_cubemap) {
    cudaResourceDesc over{cudaResourceTypeMipmappedArray};
    auto format = cudaCreateChannelDesc<float>();
    OK(cudaMallocMipmappedArray(&over.res.mipmap.mipmap, &format, {8, 8, 6}, 4, cudaArrayCubemap));
    for (int number = 0; number < 4; number++) {
        cudaArray_t level;
        OK(cudaGetMipmappedArrayLevel(&level, over.res.mipmap.mipmap, number));
        fill(level, std::vector<float>(8 * 8 * 6, number).data());
    }
    cudaTextureDesc sampler = sampling(cudaAddressModeClamp, 0, 1);
    sampler.maxMipmapLevelClamp = 3;
    auto texture = texture_of(over, sampler);
    // At a distance of 4, a face is 8 wide, so a step of 1 is a texel.
    auto found = results<float>(4, THREAD { return texCubemapGrad<float>(texture, 0, -4, 0, {float(1 << t)}, {}); });
    CHECK(are(found, {0, 1, 2, 3}));
}

SCENARIO(gathering) {
    std::vector<int2> texels;
    for (int at = 0; at < 12; at++) texels.push_back({at, -at});
    auto texture = texture_of(resource(array_of(texels, {4, 3}, cudaArrayTextureGather)));
    auto found = results<int4>(3, THREAD {
        return t == 1 ? tex2Dgather<int4>(texture, 2, 1, 1) : tex2Dgather<int4>(texture, 2 + t, 1, 0);
    });
    CHECK(are(found, {{5, 6, 2, 1}, {-5, -6, -2, -1}, {7, 7, 3, 3}}));
}

SCENARIO(forms_that_only_ptx_has) {
    auto plane = texture_of(resource(array_of(counted<float>(12), {4, 3})));
    auto layers = texture_of(resource(array_of(counted<float>(12), {4, 0, 3}, cudaArrayLayered)));
    auto found = results<float4>(1, THREAD {
        float4 r;
        asm("{ .reg .f32 a, b, c; .reg .pred p;\n"
            "tex.2d.v4.f32.f32 {%0, a, b, c}, [%4, {1.5, 2.5}], {2, -1};\n"
            "tex.2d.v4.f32.s32 {%1, a, b, c}|p, [%4, {1, 2, 7, 7}];\n"
            "selp.f32 %1, %1, 0.0, p;\n"
            "tex.a1d.v4.f32.f32 {%2, a, b, c}, [%5, {2, 0.5}];\n"
            "tld4.r.2d.v4.f32.f32 {%3, a, b, c}, [%4, {1.0, 1.0}], {1, 1}; }"
            : "=f"(r.x), "=f"(r.y), "=f"(r.z), "=f"(r.w) : "l"(plane), "l"(layers));
        return r;
    });
    CHECK(are(found, {{8, 10, 9, 10}}));
    auto halves = results<uint2>(1, THREAD {
        uint2 r;
        asm("tex.2d.v2.f16x2.f32 {%0, %1}, [%2, {2.5, 0.5}];" : "=r"(r.x), "=r"(r.y) : "l"(plane));
        return r;
    });
    CHECK(are(halves, {{0x4200, 0x3C000000}}));
}

SCENARIO(queries) {
    cudaTextureDesc sampler = sampling(cudaAddressModeMirror, 1, 1);
    sampler.addressMode[1] = cudaAddressModeBorder;
    auto levels = texture_of(pyramid(), sampler);
    auto layers = texture_of(resource(array_of(std::vector<short2>(30), {5, 2, 3}, cudaArrayLayered)));
    auto found = results<unsigned>(14, THREAD {
        unsigned smaller, is_texture;
        asm("txq.level.width.b32 %0, [%1], 2;" : "=r"(smaller) : "l"(levels));
        asm("{ .reg .pred p; istypep.texref p, %1; selp.u32 %0, 1, 0, p; }" : "=r"(is_texture) : "l"(levels));
        unsigned answers[] = {
            QUERY("txq.width", levels), QUERY("txq.height", levels), smaller, QUERY("txq.num_mipmap_levels", levels),
            QUERY("txq.normalized_coords", levels), QUERY("txq.filter_mode", levels), QUERY("txq.addr_mode_0", levels),
            QUERY("txq.addr_mode_1", levels), QUERY("txq.channel_data_type", levels), is_texture,
            QUERY("txq.array_size", layers), QUERY("txq.num_mipmap_levels", layers),
            QUERY("txq.channel_data_type", layers), QUERY("txq.channel_order", layers)};
        return answers[t];
    });
    CHECK(are(found, {16, 8, 4, 5, 1, 1, 1, 4, 0x10DE, 1, 3, 0, 0x10D8, 0x10B2}));
}

SCENARIO(lanes_read_different_textures_and_views) {
    cudaArray_t array = array_of<int>({0x3F800000, 0x40000000, 0x40400000}, {1, 0, 3}, cudaArrayLayered);
    std::vector<cudaTextureObject_t> views;
    for (unsigned layer = 0; layer < 3; layer++) {
        cudaResourceViewDesc view{cudaResViewFormatFloat1, 1, 0, 3, 0, 0, layer, 2};
        views.push_back(texture_of(resource(array), sampling(cudaAddressModeClamp, layer % 2, 0), &view));
    }
    views.push_back(0);
    cudaTextureObject_t *textures = managed(views);
    auto found = results<float>(40, THREAD { return t % 4 < 3 ? tex1DLayered<float>(textures[t % 4], 0.25f, 0) : 4; });
    for (int t = 0; t < 40; t++) CHECK(found[t] == t % 4 + 1);
}

static cudaError_t fetching(cudaTextureObject_t texture) {
    float *out = managed<float>({0});
    cudaError_t status = launched(1, THREAD { *out = tex2DGrad<float>(texture, 0, 0, {}, {}); });
    OK(cudaDeviceReset());
    return status;
}

// reports fault: is not a texture object: it has been destroyed
// reports fault: is not a texture object, but a surface object
// reports fault: freed CUDA array
// reports fault: the texture is layered, so .2d cannot read it
// reports fault: a texture over linear memory takes one integer coordinate
// reports fault: past the end of managed memory
// reports not run: anisotropic filtering is not supported
// status 1
SCENARIO(what_cannot_be_fetched) {
    auto plane = [] { return array_of<float>({1}, {1, 1}); };
    auto texture = texture_of(resource(plane()));
    OK(cudaDestroyTextureObject(texture));
    IS(fetching(texture), cudaErrorIllegalAddress);
    IS(fetching(surface_of(plane())), cudaErrorIllegalAddress);
    cudaArray_t array = plane();
    texture = texture_of(resource(array));
    OK(cudaFreeArray(array));
    IS(fetching(texture), cudaErrorIllegalAddress);
    IS(fetching(texture_of(resource(array_of<float>({1}, {1, 1, 1}, cudaArrayLayered)))), cudaErrorIllegalInstruction);
    cudaResourceDesc over{cudaResourceTypeLinear};
    over.res.linear = {managed<float>({1}), cudaCreateChannelDesc<float>(), 4};
    IS(fetching(texture_of(over)), cudaErrorIllegalInstruction);
    over.res.linear = {managed<float>({1}), cudaCreateChannelDesc<float>(), 8};
    auto too_long = texture_of(over);
    float *out = managed<float>({0});
    IS(launched(1, THREAD { *out = tex1Dfetch<float>(too_long, 1); }), cudaErrorIllegalAddress);
    OK(cudaDeviceReset());
    cudaTextureDesc sampler{};
    sampler.maxAnisotropy = 4;
    IS(fetching(texture_of(resource(plane()), sampler)), cudaErrorLaunchFailure);
}
