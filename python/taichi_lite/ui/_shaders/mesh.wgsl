// A mesh in a scene, lit at each pixel.

struct Corner {
    @builtin(position) clip: vec4f,
    @location(0) position: vec3f,
    @location(1) normal: vec3f,
    @location(2) colour: vec4f,
}

@vertex
fn vertex(
    @location(0) own_position: vec3f,
    @location(1) own_normal: vec4f,  // a sum, and in w the count of its terms
    @location(2) colour: vec4f,
    // The rows of the instance's transform.
    @location(3) x: vec4f,
    @location(4) y: vec4f,
    @location(5) z: vec4f,
    @location(6) w: vec4f,
) -> Corner {
    var placed = vec4f(own_position, 1.0);
    var position = own_position;
    var normal = own_normal.xyz / max(own_normal.w, 1.0);
    if TRANSFORMED {
        placed *= mat4x4f(x, y, z, w);
    }
    if TRANSFORMED && RELIGHT {
        position = placed.xyz / placed.w;
        // The inverse transpose, up to a positive factor, keeps a normal square to its surface.
        let cofactors = mat3x3f(cross(y.xyz, z.xyz), cross(z.xyz, x.xyz), cross(x.xyz, y.xyz));
        normal = normal * cofactors * select(1.0, -1.0, dot(x.xyz, cofactors[0]) < 0.0);
        let extent = abs(normal);
        normal = unit(normal / max(max(extent.x, extent.y), max(extent.z, 1e-37)));
    }
    return Corner(view.to_clip * placed, position, normal, colour);
}

@fragment
fn fragment(in: Corner) -> @location(0) vec4f {
    let light = lighting(Surface(in.position, unit(in.normal), false, TWO_SIDED));
    return vec4f(in.colour.rgb * light, select(1.0, in.colour.a, TRANSLUCENT));
}
