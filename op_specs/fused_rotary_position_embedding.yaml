- op: fused_rotary_position_embedding
  doc: |
    Rotates pairs of features of q, k and v, each [batch, time, heads, features] or with time first. As in
    Paddle, `use_neox_rotary_style` pairs neighbours, and otherwise the two halves are paired. sin and cos are
    [positions, features] or [1, positions, 1, features]; without them, pair i turns by position /
    rotary_emb_base ** (2 * i / features). position_ids is [batch, time].
  args: (Tensor q, Tensor k, Tensor v, Tensor sin, Tensor cos, Tensor position_ids, bool use_neox_rotary_style = true, bool time_major = false, float rotary_emb_base = 10000.0)
  output: Tensor(out_q), Tensor(out_k), Tensor(out_v)
  optional: k, v, sin, cos, position_ids, out_k, out_v
  infer_meta:
    require:
      - q.ndim == 4
      - q.shape[3] % 2 == 0
      - rotary_emb_base > 0
      - k.ndim == 4 and k.shape[:2] == q.shape[:2] and k.shape[3] == q.shape[3]
      - v.ndim == 4 and v.shape[:2] == q.shape[:2] and v.shape[3] == q.shape[3]
      - sin.ndim >= 2
      - cos.shape == sin.shape
      - sin.dtype in [q.dtype, wide(q.dtype)]
      - cos.dtype in [q.dtype, wide(q.dtype)]
      - position_ids.dtype in [int32, int64]
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    batch, time = q.shape[1 if time_major else 0], q.shape[0 if time_major else 1]
    half = q.shape[3] // 2
    outer, inner = (half, 1) if use_neox_rotary_style else (1, half)
    if position_ids is None:
        position = reshape(arange(time), [1, time])
    else:
        assert position_ids.shape == [batch, time], "position_ids must be [batch, time]"
        position = cast(position_ids, int64)
    if time_major:
        position = transpose(position, [1, 0])
    position = reshape(position, position.shape + [1, 1, 1, 1])

    def looked_up(table):
        assert (
            table.shape[-1] == q.shape[3] and (table.ndim == 2 or table.ndim == 4 and table.shape[0] == table.shape[2] == 1)
        ), "sin and cos must be [positions, features] or [1, positions, 1, features]"
        count = prod(table.shape[:-1])
        assert position_ids is not None or count >= time, "sin and cos have too few positions"
        rows = take_along_axis(reshape(table, [count, 1, 1, outer, 2, inner]), position, 0)
        return split(cast(rows, wide(q.dtype)), 2, 4)

    if sin is None:
        assert cos is None, "sin and cos must be given together"
        # A float32 angle loses a long sequence's positions.
        exponent = reshape(arange(half, dtype=float64), [outer, 1, inner]) / max(half, 1)
        angle = position * pow(rotary_emb_base, -exponent)
        sin_a = sin_b = cast(angle.sin(), wide(q.dtype))
        cos_a = cos_b = cast(angle.cos(), wide(q.dtype))
    else:
        assert cos is not None, "sin and cos must be given together"
        sin_a, sin_b = looked_up(sin)
        cos_a, cos_b = looked_up(cos)

    def rotated(t):
        a, b = split(reshape(t, [q.shape[0], q.shape[1], t.shape[2], outer, 2, inner]), 2, 4)
        pair = [a * cos_a - b * sin_a, b * cos_b + a * sin_b]
        return reshape(concat([cast(part, q.dtype) for part in pair], 4), t.shape)

    out_q = rotated(q)
    out_k = None if k is None else rotated(k)
    out_v = None if v is None else rotated(v)
  backward: fused_rotary_position_embedding_grad

- backward_op: fused_rotary_position_embedding_grad
  args: (Tensor k, Tensor v, Tensor sin, Tensor cos, Tensor position_ids, Tensor out_q_grad, Tensor out_k_grad, Tensor out_v_grad, bool use_neox_rotary_style, bool time_major, float rotary_emb_base)
  output: Tensor(q_grad), Tensor(k_grad), Tensor(v_grad)
  optional: k, v, sin, cos, position_ids, out_k_grad, out_v_grad, k_grad, v_grad
  no_need_buffer: k, v
  backward: auto
