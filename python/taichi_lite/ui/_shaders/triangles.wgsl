// Triangles on the canvas.

struct Corner {
    @builtin(position) clip: vec4f,
    @location(0) @interpolate(linear) colour: vec3f,
}

@vertex
fn vertex(@location(0) position: vec2f, @location(1) colour: vec3f) -> Corner {
    return Corner(view.projection * vec4f(position, 0.0, 1.0), colour);
}

@fragment
fn fragment(in: Corner) -> @location(0) vec4f {
    return vec4f(in.colour, 1.0);
}
