#include "taichi_lite/ops/line.h"

#include "taichi_lite/dsl/trace.h"

namespace taichi_lite::ops {
namespace {

// The kernel language has no words for hints to the cache, so they go straight into its IR.
ir::Value node_of(const dsl::detail::BufferHandle& handle, const Number& number) {
  return handle.trace->read(dsl::detail::term_of(number))[0];
}

}  // namespace

Number constant(dsl::Builder& builder, DType dtype, Bits bits) {
  return builder.constant(dsl::Constant(dtype, {}, {bits}));
}

Line::Line(const std::optional<dsl::DynamicBuffer>& buffer, const Number& base, const Number& row,
           const Number& step, const Number& length, const Number& column_stride,
           bool same_in_every_column)
    : buffer_(buffer),
      base_(base),
      row_(row),
      step_(step),
      length_(length),
      column_stride_(column_stride),
      same_in_every_column_(same_in_every_column) {}

Number Line::operator[](const Number& position) const {
  return buffer_ ? Number(at(position)) : base_;
}

dsl::Element<dsl::Dynamic> Line::at(const Number& position) const {
  return buffer_.value()[base_ + (position * step_)];
}

Number Line::value() const { return buffer_ ? Number(place()) : base_; }

dsl::Element<dsl::Dynamic> Line::place() const { return buffer_.value()[base_]; }

Line Line::shifted(const Number& columns) const {
  if (!buffer_) return *this;
  const Number base = base_ + (columns * column_stride_);
  return {buffer_, base, row_, step_, length_, column_stride_, same_in_every_column_};
}

Line Line::moved(const Number& offset) const {
  if (!buffer_) return *this;
  return {buffer_, base_ + offset, row_ + offset,        step_,
          length_, column_stride_, same_in_every_column_};
}

void Line::stream(const Number& position, const Number& value) const {
  const dsl::detail::BufferHandle& handle = dsl::detail::Access::handle(buffer_.value());
  ir::GraphBuilder& graph = handle.trace->tracer().builder();
  const ir::Values operands{graph.integer(DType::i32, 0),
                            node_of(handle, base_ + (position * step_)), node_of(handle, value)};
  graph.append(ir::Op::store, {}, operands,
               {.subject = ir::Subject::buffer(handle.number), .streaming = true});
}

void Line::prefetch(const Number& position, const Number& column) const {
  if (!buffer_) return;
  const Number offset = row_ + (position * step_) + (column * column_stride_);
  const dsl::detail::BufferHandle& handle = dsl::detail::Access::handle(*buffer_);
  handle.trace->tracer().builder().append(ir::Op::look_ahead, {}, {node_of(handle, offset)},
                                          {.subject = ir::Subject::buffer(handle.number)});
}

}  // namespace taichi_lite::ops
