// The job of the Triton kernel, which OpenCL cannot compile: one query for each work item, in f32.
kernel void attention(global float *out, global const half *q, global const half *k, global const half *v, int length) {
  int row = get_global_id(0), head = get_global_id(1) * length * 4;
  float16 query[4], total[4];
  float top = -INFINITY, weight = 0;
  for (int i = 0; i < 4; i++) query[i] = vload_half16(head + row * 4 + i, q), total[i] = 0;
  for (int column = 0; column <= row; column++) {
    float16 terms = 0;
    for (int i = 0; i < 4; i++) terms += query[i] * vload_half16(head + column * 4 + i, k);
    float score = dot(terms.lo.lo + terms.lo.hi + terms.hi.lo + terms.hi.hi, (float4)0.125f);
    float new_top = max(top, score), share = exp(score - new_top), decay = exp(top - new_top);
    for (int i = 0; i < 4; i++) total[i] = total[i] * decay + share * vload_half16(head + column * 4 + i, v);
    top = new_top, weight = weight * decay + share;
  }
  for (int i = 0; i < 4; i++) vstore16(total[i] / weight, head + row * 4 + i, out);
}
