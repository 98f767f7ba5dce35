//! The linear maps of F(4, 3) along one axis, on vectors of channels. The points are 0, 1, -1, 2, -2 and infinity.

use fearless_simd::prelude::*;

type V<S> = <S as Simd>::f32s;

/// Applies `line` to each row of a square and then to each column. `load` and `store` take `(y, x)`.
#[inline(always)]
pub fn square<S: Simd, const FROM: usize, const TO: usize>(
    simd: S,
    load: impl Fn(usize, usize) -> V<S>,
    line: impl Fn([V<S>; FROM]) -> [V<S>; TO],
    mut store: impl FnMut(usize, usize, V<S>),
) {
    let zero = V::<S>::splat(simd, 0.0);
    let mut rows = [[zero; TO]; FROM];
    for (y, row) in rows.iter_mut().enumerate() {
        let mut values = [zero; FROM];
        for (x, value) in values.iter_mut().enumerate() {
            *value = load(y, x);
        }
        *row = line(values);
    }
    for x in 0..TO {
        let mut values = [zero; FROM];
        for (value, row) in values.iter_mut().zip(&rows) {
            *value = row[x];
        }
        for (y, value) in line(values).into_iter().enumerate() {
            store(y, x, value);
        }
    }
}

/// `B^T d`.
#[inline(always)]
pub fn from_patch<S: Simd>([d0, d1, d2, d3, d4, d5]: [V<S>; 6]) -> [V<S>; 6] {
    let near_even = d2.mul_add(-4.0, d4);
    let near_odd = d1.mul_add(-4.0, d3);
    let far_even = d4 - d2;
    let far_odd = d3 - d1;
    [
        (d0 - d2).mul_add(4.0, far_even),
        near_even + near_odd,
        near_even - near_odd,
        far_odd.mul_add(2.0, far_even),
        far_odd.mul_add(-2.0, far_even),
        far_odd.mul_add(-4.0, d5 - d3),
    ]
}

/// `G g`.
#[inline(always)]
pub fn from_filter<S: Simd>([g0, g1, g2]: [V<S>; 3]) -> [V<S>; 6] {
    let near = (g0 + g2) * (-1.0 / 6.0);
    let far = g0.mul_add(0.25, g2) * (1.0 / 6.0);
    [
        g0 * 0.25,
        g1.mul_add(-1.0 / 6.0, near),
        g1.mul_add(1.0 / 6.0, near),
        g1.mul_add(1.0 / 12.0, far),
        g1.mul_add(-1.0 / 12.0, far),
        g2,
    ]
}

/// `G^T u`.
#[inline(always)]
pub fn to_filter<S: Simd>([u0, u1, u2, u3, u4, u5]: [V<S>; 6]) -> [V<S>; 3] {
    let near = (u1 + u2) * (-1.0 / 6.0);
    let far = u3 + u4;
    [
        u0.mul_add(0.25, far.mul_add(1.0 / 24.0, near)),
        (u3 - u4).mul_add(0.5, u2 - u1) * (1.0 / 6.0),
        far.mul_add(1.0 / 6.0, near + u5),
    ]
}

/// `A x`.
#[inline(always)]
pub fn from_tile<S: Simd>([x0, x1, x2, x3]: [V<S>; 4]) -> [V<S>; 6] {
    let near_even = x0 + x2;
    let near_odd = x1 + x3;
    let far_even = x2.mul_add(4.0, x0);
    let far_odd = x3.mul_add(4.0, x1);
    [
        x0,
        near_even + near_odd,
        near_even - near_odd,
        far_odd.mul_add(2.0, far_even),
        far_odd.mul_add(-2.0, far_even),
        x3,
    ]
}

/// `A^T m`.
#[inline(always)]
pub fn to_tile<S: Simd>([m0, m1, m2, m3, m4, m5]: [V<S>; 6]) -> [V<S>; 4] {
    let near_even = m1 + m2;
    let near_odd = m1 - m2;
    let far_even = m3 + m4;
    let far_odd = m3 - m4;
    [
        m0 + near_even + far_even,
        far_odd.mul_add(2.0, near_odd),
        far_even.mul_add(4.0, near_even),
        far_odd.mul_add(8.0, near_odd + m5),
    ]
}
