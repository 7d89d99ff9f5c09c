// Each line is a rectangle on the screen, and takes no light.

struct Corner {
    @builtin(position) clip: vec4f,
    @location(0) colour: vec3f,
}

@vertex
fn vertex(
    @builtin(vertex_index) corner: u32,
    @location(0) begin: vec3f,
    @location(1) end: vec3f,
    @location(2) width: f32,
    @location(3) begin_colour: vec3f,
    @location(4) end_colour: vec3f,
) -> Corner {
    let a = view.to_clip * vec4f(begin, 1.0);
    let b = view.to_clip * vec4f(end, 1.0);
    // A point behind the camera has no place on the screen, so cut the line at the near plane.
    let beyond = vec2f(a.w - a.z, b.w - b.z);
    let cut = beyond.x / (beyond.x - beyond.y);
    let shares = vec2f(select(0.0, cut, beyond.x < 0.0), select(1.0, cut, beyond.y < 0.0));
    let first = mix(a, b, shares.x);
    let last = mix(a, b, shares.y);

    let along = (last.xy / last.w - first.xy / first.w) * view.size;
    let across = unit(vec3f(-along.y, along.x, 0.0)).xy / view.size;
    let pixels = width * select(view.size.y, 1.0, WIDTH_IN_PIXELS);
    let is_end = corner >= 2u;
    let clip = select(first, last, is_end);
    let offset = across * select(pixels, -pixels, (corner & 1u) == 0u) * clip.w;
    let colour = mix(begin_colour, end_colour, select(shares.x, shares.y, is_end));
    let is_seen = beyond.x >= 0.0 || beyond.y >= 0.0;
    return Corner(select(vec4f(0, 0, 0, 1), vec4f(clip.xy + offset, clip.zw), is_seen), colour);
}

@fragment
fn fragment(in: Corner) -> @location(0) vec4f {
    return vec4f(in.colour, 1.0);
}
