// Each sphere is a disc that faces the screen, with a sphere's normals and depths.

struct Corner {
    @builtin(position) clip: vec4f,
    @location(0) @interpolate(linear) on_disc: vec2f,
    @location(1) @interpolate(flat) sphere: vec4f,  // the centre and the radius
    @location(2) @interpolate(flat) colour: vec4f,
}

@vertex
fn vertex(
    @builtin(vertex_index) corner: u32,
    @location(0) centre: vec3f,
    @location(1) radius: f32,
    @location(2) colour: vec4f,
) -> Corner {
    let position = view.to_camera * vec4f(centre, 1.0);
    let clip = view.projection * position;
    // The radius in halves of the window's width. In perspective, Taichi measures it with the
    // vertical field of view, and programs have chosen their radii to suit that.
    let is_perspective = view.projection[3].w == 0.0;
    let scale = select(
        view.projection[0].x, view.projection[1].y / length(position.xyz), is_perspective);
    let size = abs(radius) * scale;
    let on_disc = around_circle(corner);
    // An orthogonal camera may mirror either axis.
    let mirror = vec2f(1.0, sign(view.projection[0].x * view.projection[1].y));
    let offset = on_disc * size * mirror * vec2f(1.0, view.size.x / view.size.y);
    let moved = vec4f(clip.xy + offset * clip.w, clip.zw);
    return Corner(moved, on_disc, vec4f(position.xyz, abs(radius)), colour);
}

struct Pixel {
    @location(0) colour: vec4f,
    @builtin(frag_depth) depth: f32,
}

@fragment
fn fragment(in: Corner) -> Pixel {
    let height_squared = 1.0 - dot(in.on_disc, in.on_disc);
    if height_squared < 0.0 {
        discard;
    }
    let normal = vec3f(in.on_disc, sqrt(height_squared));
    let position = in.sphere.xyz + in.sphere.w * normal;
    let clip = view.projection[2].zw * position.z + view.projection[3].zw;
    // What bulges past the near plane is as near as can be.
    let depth = select(1.0, clip.x / clip.y, clip.x < clip.y);
    let light = lighting(Surface(position, normal, true, false));
    return Pixel(vec4f(in.colour.rgb * light, select(1.0, in.colour.a, TRANSLUCENT)), depth);
}
