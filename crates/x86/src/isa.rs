//! The vector extensions, and each one's spelling of the instructions that they share.

use iced_x86::Code;
use pastey::paste;

use crate::mir::View;

/// A set of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// AVX2 with FMA, F16C, BMI1 and BMI2: x86-64-v3.
    Avx2,
    /// AVX-512 F, BW, DQ and VL as well: x86-64-v4.
    Avx512,
}

impl Isa {
    /// Widest first.
    pub const ALL: [Isa; 2] = [Isa::Avx512, Isa::Avx2];

    /// The widest one that this CPU has.
    pub fn detect() -> Option<Isa> {
        Isa::ALL.into_iter().find(|isa| isa.is_available())
    }

    /// Whether this CPU can run its code.
    pub fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! has {
                ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            has!("avx2", "fma", "f16c", "bmi1", "bmi2")
                && (self == Isa::Avx2 || has!("avx512f", "avx512bw", "avx512dq", "avx512vl"))
        }
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// What to schedule a plan for.
    pub fn target(self) -> miniptx_ir::Target {
        miniptx_ir::Target::Cpu { vector_bytes: self.vector_bytes() as u32 }
    }

    pub fn vector_bytes(self) -> usize {
        match self {
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
        }
    }

    pub(crate) fn vector_registers(self) -> u32 {
        match self {
            Isa::Avx2 => 16,
            Isa::Avx512 => 32,
        }
    }

    pub(crate) fn view(self) -> View {
        View::vector(self.vector_bytes())
    }

    pub(crate) fn codes(self) -> &'static Codes {
        match self {
            Isa::Avx2 => &AVX2,
            Isa::Avx512 => &AVX512,
        }
    }
}

impl std::fmt::Display for Isa {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Isa::Avx2 => "AVX2",
            Isa::Avx512 => "AVX-512",
        })
    }
}

/// An instruction for 32-bit elements and for 64-bit ones.
pub type BySize = [Code; 2];

/// What an extension lacks. `miniptx_opt::expand` leaves no need for it.
pub const MISSING: Code = Code::INVALID;

/// Instructions on whole vectors. An outer index of two is unsigned, then signed.
pub struct Codes {
    pub load: Code,
    pub store: Code,
    pub store_past_caches: Code,
    pub broadcast: BySize,
    pub from_general: BySize,
    pub to_general: BySize,
    pub store_first: BySize,
    /// Into one element of 1, 2, 4 or 8 bytes of the first block, from memory.
    pub insert: [Code; 4],
    /// From bytes and from words to 32 bits.
    pub extend: [[Code; 2]; 2],
    /// From 32 to 64 bits.
    pub widen: [Code; 2],
    /// Two vectors into one, with saturation: from 32 bits to words, and from words to bytes.
    pub pack: [[Code; 2]; 2],
    pub gather: [BySize; 2],

    pub and: Code,
    pub and_not: Code,
    pub or: Code,
    pub xor: Code,
    pub blend: BySize,
    pub shuffle: Code,
    pub shuffle_bytes: Code,
    pub shuffle_blocks: Code,
    pub permute: Code,

    pub float_add: BySize,
    pub float_sub: BySize,
    pub float_mul: BySize,
    pub float_div: BySize,
    /// The first operand if it is less, or greater; otherwise the second.
    pub float_lesser: BySize,
    pub float_greater: BySize,
    pub sqrt: BySize,
    pub round: BySize,
    pub float_compare: BySize,
    /// The 132, 213 and 231 forms, by whether the product is negated and then by whether the addend is.
    pub fused: [[[BySize; 3]; 2]; 2],

    pub add: BySize,
    pub sub: BySize,
    pub mul: BySize,
    /// The 64-bit product of the low halves.
    pub mul_halves: [Code; 2],
    pub abs: BySize,
    pub min: [BySize; 2],
    pub max: [BySize; 2],
    /// Left, logical right and arithmetic right.
    pub shift_by_constant: [BySize; 3],
    pub shift: [BySize; 3],

    pub byte_add: Code,
    pub byte_sub: Code,
    pub byte_min: [Code; 2],
    pub byte_max: [Code; 2],

    /// By signedness, then the integer's size, then the float's.
    pub int_to_float: [[BySize; 2]; 2],
    pub float_to_int: [[BySize; 2]; 2],
    pub f32_to_f64: Code,
    pub f64_to_f32: Code,
    pub f16_to_f32: Code,
    pub f32_to_f16: Code,
}

/// The three-operand form of one mnemonic, or of a 32-bit and a 64-bit one.
macro_rules! vex {
    ($name:ident) => { paste!(Code::[<VEX_ $name _ymm_ymm_ymmm256>]) };
    ($dword:ident $qword:ident) => { [vex!($dword), vex!($qword)] };
}

macro_rules! evex {
    ($dword:ident $qword:ident $(, $suffix:ident)?) => {
        paste!([
            Code::[<EVEX_ $dword _zmm_k1z_zmm_zmmm512b32 $($suffix)?>],
            Code::[<EVEX_ $qword _zmm_k1z_zmm_zmmm512b64 $($suffix)?>],
        ])
    };
}

macro_rules! evex_fused {
    ($name:ident) => {
        paste!([
            evex!([<$name 132 ps>] [<$name 132 pd>], _er),
            evex!([<$name 213 ps>] [<$name 213 pd>], _er),
            evex!([<$name 231 ps>] [<$name 231 pd>], _er),
        ])
    };
}

macro_rules! vex_fused {
    ($name:ident) => {
        paste!([
            vex!([<$name 132 ps>] [<$name 132 pd>]),
            vex!([<$name 213 ps>] [<$name 213 pd>]),
            vex!([<$name 231 ps>] [<$name 231 pd>]),
        ])
    };
}

static AVX2: Codes = {
    use Code::*;
    Codes {
        load: VEX_Vmovups_ymm_ymmm256,
        store: VEX_Vmovups_ymmm256_ymm,
        store_past_caches: VEX_Vmovntps_m256_ymm,
        broadcast: [VEX_Vpbroadcastd_ymm_xmmm32, VEX_Vpbroadcastq_ymm_xmmm64],
        from_general: [VEX_Vmovd_xmm_rm32, VEX_Vmovq_xmm_rm64],
        to_general: [VEX_Vmovd_rm32_xmm, VEX_Vmovq_rm64_xmm],
        store_first: [VEX_Vmovd_rm32_xmm, VEX_Vmovq_xmmm64_xmm],
        insert: [
            VEX_Vpinsrb_xmm_xmm_r32m8_imm8,
            VEX_Vpinsrw_xmm_xmm_r32m16_imm8,
            VEX_Vpinsrd_xmm_xmm_rm32_imm8,
            VEX_Vpinsrq_xmm_xmm_rm64_imm8,
        ],
        extend: [
            [VEX_Vpmovzxbd_ymm_xmmm64, VEX_Vpmovzxwd_ymm_xmmm128],
            [VEX_Vpmovsxbd_ymm_xmmm64, VEX_Vpmovsxwd_ymm_xmmm128],
        ],
        widen: [VEX_Vpmovzxdq_ymm_xmmm128, VEX_Vpmovsxdq_ymm_xmmm128],
        pack: [vex!(Vpackusdw Vpackssdw), vex!(Vpackuswb Vpacksswb)],
        gather: [
            [VEX_Vpgatherdd_ymm_vm32y_ymm, VEX_Vpgatherdq_ymm_vm32x_ymm],
            [VEX_Vpgatherqd_xmm_vm64y_xmm, VEX_Vpgatherqq_ymm_vm64y_ymm],
        ],

        and: vex!(Vpand),
        and_not: vex!(Vpandn),
        or: vex!(Vpor),
        xor: vex!(Vpxor),
        blend: [VEX_Vblendvps_ymm_ymm_ymmm256_ymm, VEX_Vblendvpd_ymm_ymm_ymmm256_ymm],
        shuffle: VEX_Vshufps_ymm_ymm_ymmm256_imm8,
        shuffle_bytes: vex!(Vpshufb),
        shuffle_blocks: VEX_Vperm2f128_ymm_ymm_ymmm256_imm8,
        permute: vex!(Vpermd),

        float_add: vex!(Vaddps Vaddpd),
        float_sub: vex!(Vsubps Vsubpd),
        float_mul: vex!(Vmulps Vmulpd),
        float_div: vex!(Vdivps Vdivpd),
        float_lesser: vex!(Vminps Vminpd),
        float_greater: vex!(Vmaxps Vmaxpd),
        sqrt: [VEX_Vsqrtps_ymm_ymmm256, VEX_Vsqrtpd_ymm_ymmm256],
        round: [VEX_Vroundps_ymm_ymmm256_imm8, VEX_Vroundpd_ymm_ymmm256_imm8],
        float_compare: [VEX_Vcmpps_ymm_ymm_ymmm256_imm8, VEX_Vcmppd_ymm_ymm_ymmm256_imm8],
        fused: [[vex_fused!(Vfmadd), vex_fused!(Vfmsub)], [vex_fused!(Vfnmadd), vex_fused!(Vfnmsub)]],

        add: vex!(Vpaddd Vpaddq),
        sub: vex!(Vpsubd Vpsubq),
        mul: [vex!(Vpmulld), MISSING],
        mul_halves: vex!(Vpmuludq Vpmuldq),
        abs: [VEX_Vpabsd_ymm_ymmm256, MISSING],
        min: [[vex!(Vpminud), MISSING], [vex!(Vpminsd), MISSING]],
        max: [[vex!(Vpmaxud), MISSING], [vex!(Vpmaxsd), MISSING]],
        shift_by_constant: [
            [VEX_Vpslld_ymm_ymm_imm8, VEX_Vpsllq_ymm_ymm_imm8],
            [VEX_Vpsrld_ymm_ymm_imm8, VEX_Vpsrlq_ymm_ymm_imm8],
            [VEX_Vpsrad_ymm_ymm_imm8, MISSING],
        ],
        shift: [vex!(Vpsllvd Vpsllvq), vex!(Vpsrlvd Vpsrlvq), [vex!(Vpsravd), MISSING]],

        byte_add: vex!(Vpaddb),
        byte_sub: vex!(Vpsubb),
        byte_min: vex!(Vpminub Vpminsb),
        byte_max: vex!(Vpmaxub Vpmaxsb),

        int_to_float: [[[MISSING; 2]; 2], [[VEX_Vcvtdq2ps_ymm_ymmm256, VEX_Vcvtdq2pd_ymm_xmmm128], [MISSING; 2]]],
        float_to_int: [[[MISSING; 2]; 2], [[VEX_Vcvttps2dq_ymm_ymmm256, VEX_Vcvttpd2dq_xmm_ymmm256], [MISSING; 2]]],
        f32_to_f64: VEX_Vcvtps2pd_ymm_xmmm128,
        f64_to_f32: VEX_Vcvtpd2ps_xmm_ymmm256,
        f16_to_f32: VEX_Vcvtph2ps_ymm_xmmm128,
        f32_to_f16: VEX_Vcvtps2ph_xmmm128_ymm_imm8,
    }
};

static AVX512: Codes = {
    use Code::*;
    Codes {
        load: EVEX_Vmovups_zmm_k1z_zmmm512,
        store: EVEX_Vmovups_zmmm512_k1z_zmm,
        store_past_caches: EVEX_Vmovntps_m512_zmm,
        broadcast: [EVEX_Vpbroadcastd_zmm_k1z_xmmm32, EVEX_Vpbroadcastq_zmm_k1z_xmmm64],
        from_general: [EVEX_Vmovd_xmm_rm32, EVEX_Vmovq_xmm_rm64],
        to_general: [EVEX_Vmovd_rm32_xmm, EVEX_Vmovq_rm64_xmm],
        store_first: [EVEX_Vmovd_rm32_xmm, EVEX_Vmovq_xmmm64_xmm],
        insert: [
            EVEX_Vpinsrb_xmm_xmm_r32m8_imm8,
            EVEX_Vpinsrw_xmm_xmm_r32m16_imm8,
            EVEX_Vpinsrd_xmm_xmm_rm32_imm8,
            EVEX_Vpinsrq_xmm_xmm_rm64_imm8,
        ],
        extend: [
            [EVEX_Vpmovzxbd_zmm_k1z_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256],
            [EVEX_Vpmovsxbd_zmm_k1z_xmmm128, EVEX_Vpmovsxwd_zmm_k1z_ymmm256],
        ],
        widen: [EVEX_Vpmovzxdq_zmm_k1z_ymmm256, EVEX_Vpmovsxdq_zmm_k1z_ymmm256],
        pack: [
            [EVEX_Vpackusdw_zmm_k1z_zmm_zmmm512b32, EVEX_Vpackssdw_zmm_k1z_zmm_zmmm512b32],
            [EVEX_Vpackuswb_zmm_k1z_zmm_zmmm512, EVEX_Vpacksswb_zmm_k1z_zmm_zmmm512],
        ],
        gather: [
            [EVEX_Vpgatherdd_zmm_k1_vm32z, EVEX_Vpgatherdq_zmm_k1_vm32y],
            [EVEX_Vpgatherqd_ymm_k1_vm64z, EVEX_Vpgatherqq_zmm_k1_vm64z],
        ],

        and: EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32,
        and_not: EVEX_Vpandnd_zmm_k1z_zmm_zmmm512b32,
        or: EVEX_Vpord_zmm_k1z_zmm_zmmm512b32,
        xor: EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32,
        blend: evex!(Vblendmps Vblendmpd),
        shuffle: EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8,
        shuffle_bytes: EVEX_Vpshufb_zmm_k1z_zmm_zmmm512,
        shuffle_blocks: EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8,
        permute: EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32,

        float_add: evex!(Vaddps Vaddpd, _er),
        float_sub: evex!(Vsubps Vsubpd, _er),
        float_mul: evex!(Vmulps Vmulpd, _er),
        float_div: evex!(Vdivps Vdivpd, _er),
        float_lesser: evex!(Vminps Vminpd, _sae),
        float_greater: evex!(Vmaxps Vmaxpd, _sae),
        sqrt: [EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er],
        round: [EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae],
        float_compare: [EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae],
        fused: [[evex_fused!(Vfmadd), evex_fused!(Vfmsub)], [evex_fused!(Vfnmadd), evex_fused!(Vfnmsub)]],

        add: evex!(Vpaddd Vpaddq),
        sub: evex!(Vpsubd Vpsubq),
        mul: evex!(Vpmulld Vpmullq),
        mul_halves: [EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64, EVEX_Vpmuldq_zmm_k1z_zmm_zmmm512b64],
        abs: [EVEX_Vpabsd_zmm_k1z_zmmm512b32, EVEX_Vpabsq_zmm_k1z_zmmm512b64],
        min: [evex!(Vpminud Vpminuq), evex!(Vpminsd Vpminsq)],
        max: [evex!(Vpmaxud Vpmaxuq), evex!(Vpmaxsd Vpmaxsq)],
        shift_by_constant: [
            [EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8, EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8],
            [EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8, EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8],
            [EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8, EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8],
        ],
        shift: [evex!(Vpsllvd Vpsllvq), evex!(Vpsrlvd Vpsrlvq), evex!(Vpsravd Vpsravq)],

        byte_add: EVEX_Vpaddb_zmm_k1z_zmm_zmmm512,
        byte_sub: EVEX_Vpsubb_zmm_k1z_zmm_zmmm512,
        byte_min: [EVEX_Vpminub_zmm_k1z_zmm_zmmm512, EVEX_Vpminsb_zmm_k1z_zmm_zmmm512],
        byte_max: [EVEX_Vpmaxub_zmm_k1z_zmm_zmmm512, EVEX_Vpmaxsb_zmm_k1z_zmm_zmmm512],

        int_to_float: [
            [
                [EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er, EVEX_Vcvtudq2pd_zmm_k1z_ymmm256b32_er],
                [EVEX_Vcvtuqq2ps_ymm_k1z_zmmm512b64_er, EVEX_Vcvtuqq2pd_zmm_k1z_zmmm512b64_er],
            ],
            [
                [EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er, EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er],
                [EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er, EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er],
            ],
        ],
        float_to_int: [
            [
                [EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae, EVEX_Vcvttpd2udq_ymm_k1z_zmmm512b64_sae],
                [EVEX_Vcvttps2uqq_zmm_k1z_ymmm256b32_sae, EVEX_Vcvttpd2uqq_zmm_k1z_zmmm512b64_sae],
            ],
            [
                [EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae, EVEX_Vcvttpd2dq_ymm_k1z_zmmm512b64_sae],
                [EVEX_Vcvttps2qq_zmm_k1z_ymmm256b32_sae, EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae],
            ],
        ],
        f32_to_f64: EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae,
        f64_to_f32: EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er,
        f16_to_f32: EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae,
        f32_to_f16: EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae,
    }
};
