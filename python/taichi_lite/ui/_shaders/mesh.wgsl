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
    let own = vec4f(own_position, 1.0);
    var placed = own;
    if TRANSFORMED {
        placed = own * mat4x4f(x, y, z, w);
    }
    placed = view.to_camera * placed;
    var normal = own_normal.xyz / max(own_normal.w, 1.0);
    var lit = placed;
    if TRANSFORMED && RELIGHT {
        // The inverse transpose, up to a positive factor, keeps a normal square to its surface.
        let cofactors = mat3x3f(cross(y.xyz, z.xyz), cross(z.xyz, x.xyz), cross(x.xyz, y.xyz));
        let turned = normal * cofactors * select(1.0, -1.0, dot(x.xyz, cofactors[0]) < 0.0);
        let extent = abs(turned);
        normal = unit(turned / max(max(extent.x, extent.y), max(extent.z, 1e-37)));
        lit /= lit.w;
    } else if TRANSFORMED {
        lit = view.to_camera * own;
    }
    normal = (view.to_camera * vec4f(normal, 0.0)).xyz;
    return Corner(view.projection * placed, lit.xyz, normal, colour);
}

@fragment
fn fragment(in: Corner) -> @location(0) vec4f {
    return vec4f(in.colour.rgb * lighting(in.position, unit(in.normal), TWO_SIDED), in.colour.a);
}
