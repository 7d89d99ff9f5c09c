// Dear ImGui's triangles, in pixels from the top left, tinting its atlas of glyphs.

@group(1) @binding(0) var atlas: texture_2d<f32>;
@group(1) @binding(1) var bilinear: sampler;

struct Corner {
    @builtin(position) clip: vec4f,
    @location(0) @interpolate(linear) in_atlas: vec2f,
    @location(1) @interpolate(linear) colour: vec4f,
}

@vertex
fn vertex(@location(0) pixel_and_atlas: vec4f, @location(1) colour: vec4f) -> Corner {
    let share = pixel_and_atlas.xy / view.size;
    let clip = view.projection * vec4f(share.x, 1.0 - share.y, 0.0, 1.0);
    return Corner(clip, pixel_and_atlas.zw, colour);
}

@fragment
fn fragment(in: Corner) -> @location(0) vec4f {
    return in.colour * textureSampleLevel(atlas, bilinear, in.in_atlas, 0.0);
}
