// Discs on the canvas. A radius is a share of the window's height.

struct Corner {
    @builtin(position) clip: vec4f,
    @location(0) @interpolate(linear) on_disc: vec2f,
    @location(1) @interpolate(flat) colour: vec3f,
}

@vertex
fn vertex(
    @builtin(vertex_index) corner: u32,
    @location(0) centre: vec2f,
    @location(1) radius: f32,
    @location(2) colour: vec3f,
) -> Corner {
    let on_disc = around_circle(corner);
    let position = centre + on_disc * radius * vec2f(view.size.y / view.size.x, 1.0);
    return Corner(view.projection * vec4f(position, 0.0, 1.0), on_disc, colour);
}

@fragment
fn fragment(in: Corner) -> @location(0) vec4f {
    if dot(in.on_disc, in.on_disc) > 1.0 {
        discard;
    }
    return vec4f(in.colour, 1.0);
}
