// The start of every shader. Before it stand LIGHTS, which is 5 for any number above 4, and the
// draw's switches. Light is computed in the camera's space, where the camera looks along -z.

struct Light {
    position: vec3f,
    colour: vec3f,
}

struct View {
    to_camera: mat4x4f,
    projection: mat4x4f,
    ambient: vec3f,
    @align(16) size: vec2f,  // of the window, in pixels
    light_count: f32,
    lights: array<Light, 500>,
}

@group(0) @binding(0) var<uniform> view: View;

// Zero stays zero, where `normalize` would give NaN.
fn unit(v: vec3f) -> vec3f {
    return v * inverseSqrt(max(dot(v, v), 1e-37));
}

fn diffuse(light: Light, position: vec3f, normal: vec3f, two_sided: bool) -> vec3f {
    let facing = dot(unit(light.position - position), normal);
    return light.colour * select(max(facing, 0.0), abs(facing), two_sided);
}

fn lighting(position: vec3f, normal: vec3f, two_sided: bool) -> vec3f {
    var sum = view.ambient;
    // A software driver reads a light once at a constant index, but in a loop for each pixel.
    if LIGHTS > 0 { sum += diffuse(view.lights[0], position, normal, two_sided); }
    if LIGHTS > 1 { sum += diffuse(view.lights[1], position, normal, two_sided); }
    if LIGHTS > 2 { sum += diffuse(view.lights[2], position, normal, two_sided); }
    if LIGHTS > 3 { sum += diffuse(view.lights[3], position, normal, two_sided); }
    if LIGHTS > 4 {
        for (var k = 4; k < i32(view.light_count); k++) {
            sum += diffuse(view.lights[k], position, normal, two_sided);
        }
    }
    return sum;
}

// A corner of the triangle around the unit circle. Setting up a triangle costs a software driver
// more than shading a small one, so one of these beats a square made of two.
fn around_circle(corner: u32) -> vec2f {
    return select(vec2f(select(-1.7321, 1.7321, corner == 1u), -1.0), vec2f(0.0, 2.0), corner == 2u);
}
