// The start of every shader. In the camera's space, the camera looks along -z.
//
// _pipelines.py puts the draw's switches before it, and these constants:
//   TRANSLUCENT   whether alpha counts
//   LIGHTS        the number of point lights, or 5 for more than 4
//   BAKED         whether BAKED_LIGHTS holds the ambient light, then 4 positions and colours in turn

struct Light {
    in_world: vec3f,
    in_camera: vec3f,
    colour: vec3f,
}

struct View {
    to_camera: mat4x4f,
    projection: mat4x4f,
    to_clip: mat4x4f,  // their product
    ambient: vec3f,
    @align(16) size: vec2f,  // of the window, in pixels
    light_count: f32,
    lights: array<Light, 256>,
}

@group(0) @binding(0) var<uniform> view: View;

// Zero stays zero, where `normalize` would give NaN.
fn unit(v: vec3f) -> vec3f {
    return v * inverseSqrt(max(dot(v, v), 1e-37));
}

struct Surface {
    position: vec3f,
    normal: vec3f,
    is_in_camera_space: bool,
    is_two_sided: bool,
}

fn diffuse(light: Light, surface: Surface) -> vec3f {
    let source = select(light.in_world, light.in_camera, surface.is_in_camera_space);
    let facing = dot(unit(source - surface.position), surface.normal);
    return light.colour * select(max(facing, 0.0), abs(facing), surface.is_two_sided);
}

// One of the first four.
fn early_light(k: u32) -> Light {
    if BAKED {
        return Light(BAKED_LIGHTS[1 + 2 * k], view.lights[k].in_camera, BAKED_LIGHTS[2 + 2 * k]);
    }
    return view.lights[k];
}

fn lighting(surface: Surface) -> vec3f {
    var sum = select(view.ambient, BAKED_LIGHTS[0], BAKED);
    // At a constant index a software driver reads a light once for all lanes, and in a loop for each.
    if LIGHTS > 0 { sum += diffuse(early_light(0), surface); }
    if LIGHTS > 1 { sum += diffuse(early_light(1), surface); }
    if LIGHTS > 2 { sum += diffuse(early_light(2), surface); }
    if LIGHTS > 3 { sum += diffuse(early_light(3), surface); }
    if LIGHTS > 4 {
        for (var k = 4; k < i32(view.light_count); k++) {
            sum += diffuse(view.lights[k], surface);
        }
    }
    return sum;
}

// A corner of the triangle around the unit circle. Setting up a triangle costs a software driver
// more than shading a small one, so one of these beats a square made of two.
fn around_circle(corner: u32) -> vec2f {
    return select(vec2f(select(-1.7321, 1.7321, corner == 1u), -1.0), vec2f(0.0, 2.0), corner == 2u);
}
