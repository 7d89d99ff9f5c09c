// A picture stretched over the window. The rows of the texture are the picture's columns.

@group(1) @binding(0) var picture: texture_2d<f32>;
@group(1) @binding(1) var bilinear: sampler;

struct Corner {
    @builtin(position) clip: vec4f,
    @location(0) @interpolate(linear) on_canvas: vec2f,
}

@vertex
fn vertex(@builtin(vertex_index) corner: u32) -> Corner {
    let on_canvas = vec2f(f32(corner == 1u), f32(corner == 2u)) * 2.0;
    return Corner(view.projection * vec4f(on_canvas, 0.0, 1.0), on_canvas);
}

@fragment
fn fragment(in: Corner) -> @location(0) vec4f {
    if FITS_WINDOW {
        return textureLoad(picture, vec2i(vec2f(view.size.y - in.clip.y, in.clip.x)), 0);
    }
    return textureSampleLevel(picture, bilinear, in.on_canvas.yx, 0.0);
}
