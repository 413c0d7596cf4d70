/* Complex numbers: a real part and then an imaginary one. NVRTC compiles this file too, and lacks
 * C's complex types, so formulas take them apart and build them with the macros here. */
#pragma once

#ifdef __CUDACC_RTC__
template <typename Part> struct Complex {
    Part re, im;

    Complex() = default;
    Complex(Part re, Part im) : re(re), im(im) {}
    template <typename Other> explicit Complex(Complex<Other> z) : re(z.re), im(z.im) {}
    template <typename Real> explicit Complex(Real x) : re(x), im(0) {}
    Complex operator-() const {
        return {-re, -im};
    }
    Complex operator+(Complex z) const {
        return {re + z.re, im + z.im};
    }
    Complex operator-(Complex z) const {
        return {re - z.re, im - z.im};
    }
    bool operator==(Complex z) const {
        return re == z.re && im == z.im;
    }
    bool operator!=(Complex z) const {
        return !(*this == z);
    }
};
typedef Complex<float> Complex64;
typedef Complex<double> Complex128;

#define RE(z) ((z).re)
#define IM(z) ((z).im)
#define COMPLEX_OF(T, re, im) T(re, im)
#else
typedef float _Complex Complex64;
typedef double _Complex Complex128;

#define RE(z) (__real__(z))
#define IM(z) (__imag__(z))
#define COMPLEX_OF(T, re, im) \
    __builtin_complex((__typeof__(RE((T)0)))(re), (__typeof__(RE((T)0)))(im))
#endif

#define IS_NONZERO(z) ((RE(z) != 0) | (IM(z) != 0))
