#include "textflag.h"

// func hasAVX2() bool
TEXT ·hasAVX2(SB), NOSPLIT, $0-1
	MOVB $0, ret+0(FP)
	MOVL $1, AX
	CPUID
	ANDL $0x18000000, CX // AVX, and XGETBV
	CMPL CX, $0x18000000
	JNE  no
	XORL CX, CX
	XGETBV
	ANDL $6, AX          // the system saves the wide registers
	CMPL AX, $6
	JNE  no
	MOVL $7, AX
	XORL CX, CX
	CPUID
	BTL  $5, BX
	SETCS ret+0(FP)
no:
	RET

// In runAVX, R13 is the step, R12 the table, DI the result and CX the elements left. The operands x, y, z and w are at R8 to R11,
// and their strides are in AX, BX, DX and SI. An operation takes them in Y0 to Y3, and leaves its result in Y0.

#define LOAD1(move, at) move at(R8), Y0
#define LOAD2(move, at) LOAD1(move, at); move at(R9), Y1
#define LOAD4(move, at) LOAD2(move, at); move at(R10), Y2; move at(R11), Y3

// A count becomes the lowest bits of 2⁵², which is in Y5. Those bits count ones.
#define LOADCOUNTS(move, at) VPMOVZXDQ (at/2)(R8), Y0
#define LOADCOUNT(move, at) VMOVD (R8), X0

#define NEXT1(by) LEAQ (R8)(AX*by), R8
#define NEXT2(by) NEXT1(by); LEAQ (R9)(BX*by), R9
#define NEXT4(by) NEXT2(by); LEAQ (R10)(DX*by), R10; LEAQ (R11)(SI*by), R11

#define OPERAND(field, address, stride) \
	MOVL field(R13), stride;          \
	SHLQ $4, stride;                  \
	MOVQ (R12)(stride*1), address;    \
	MOVQ 8(R12)(stride*1), stride

// STEP runs an operation on eight elements at a time, and then on the rest one by one.
#define STEP(name, eight, one, load, loadOne, next, operation) \
name:                      \
	CMPQ    CX, $8;        \
	JLT     one;           \
	PCALIGN $32;           \
eight:                     \
	load(VMOVUPD, 0);      \
	operation;             \
	VMOVUPD Y0, (DI);      \
	load(VMOVUPD, 32);     \
	operation;             \
	VMOVUPD Y0, 32(DI);    \
	next(8);               \
	ADDQ    $64, DI;       \
	SUBQ    $8, CX;        \
	CMPQ    CX, $8;        \
	JGE     eight;         \
	TESTQ   CX, CX;        \
	JEQ     done;          \
one:                       \
	loadOne(VBROADCASTSD, 0); \
	operation;             \
	VMOVSD  X0, (DI);      \
	next(1);               \
	ADDQ    $8, DI;        \
	DECQ    CX;            \
	JNE     one;           \
	JMP     done

#define CASE(opcode, name) CMPL (R13), $opcode; JEQ name

// The processor's minimum and maximum give their last operand unless the first wins, and Go writes operands in reverse.
#define ADD   VADDPD Y1, Y0, Y0
#define SUB   VSUBPD Y1, Y0, Y0
#define MUL   VMULPD Y1, Y0, Y0
#define DIV   VDIVPD Y1, Y0, Y0
#define MIN   VMINPD Y0, Y1, Y0
#define MAX   VMAXPD Y0, Y1, Y0
#define ABS   VANDPD Y4, Y0, Y0
#define SQRT  VSQRTPD Y0, Y0
#define FLOOR VROUNDPD $9, Y0, Y0
#define WIDEN VORPD Y5, Y0, Y0; VSUBPD Y5, Y0, Y0
#define IF(comparison) VCMPPD $comparison, Y1, Y0, Y0; VBLENDVPD Y0, Y2, Y3, Y0

// func runAVX(steps []step, table []operand, n int)
TEXT ·runAVX(SB), NOSPLIT, $0-56
	MOVQ         steps_base+0(FP), R13
	MOVQ         steps_len+8(FP), R14
	MOVQ         table_base+24(FP), R12
	VPCMPEQQ     Y4, Y4, Y4
	VPSRLQ       $1, Y4, Y4 // every bit but the sign
	MOVQ         $0x4330000000000000, AX
	VMOVQ        AX, X5
	VBROADCASTSD X5, Y5

step:
	MOVQ n+48(FP), CX
	OPERAND(4, DI, AX)
	OPERAND(8, R8, AX)
	OPERAND(12, R9, BX)
	CASE(5, add)
	CASE(6, sub)
	CASE(7, mul)
	CASE(8, div)
	CASE(9, min)
	OPERAND(16, R10, DX)
	OPERAND(20, R11, SI)
	CASE(14, less)
	CASE(2, counts)
	CASE(10, max)
	CASE(11, abs)
	CASE(12, sqrt)
	CASE(13, floor)
	CASE(15, atMost)
	JMP equal

done:
	ADDQ $24, R13
	DECQ R14
	JNE  step
	VZEROUPPER
	RET

	STEP(add, add8, add1, LOAD2, LOAD2, NEXT2, ADD)
	STEP(sub, sub8, sub1, LOAD2, LOAD2, NEXT2, SUB)
	STEP(mul, mul8, mul1, LOAD2, LOAD2, NEXT2, MUL)
	STEP(div, div8, div1, LOAD2, LOAD2, NEXT2, DIV)
	STEP(min, min8, min1, LOAD2, LOAD2, NEXT2, MIN)
	STEP(less, less8, less1, LOAD4, LOAD4, NEXT4, IF(1))
	STEP(counts, counts8, counts1, LOADCOUNTS, LOADCOUNT, NEXT1, WIDEN)
	STEP(max, max8, max1, LOAD2, LOAD2, NEXT2, MAX)
	STEP(abs, abs8, abs1, LOAD1, LOAD1, NEXT1, ABS)
	STEP(sqrt, sqrt8, sqrt1, LOAD1, LOAD1, NEXT1, SQRT)
	STEP(floor, floor8, floor1, LOAD1, LOAD1, NEXT1, FLOOR)
	STEP(atMost, atMost8, atMost1, LOAD4, LOAD4, NEXT4, IF(2))
	STEP(equal, equal8, equal1, LOAD4, LOAD4, NEXT4, IF(0))

// FOLD combines two registers of four lanes into one number.
#define FOLD(operation, wide, narrow, other) \
	operation    other, wide, wide;   \
	VEXTRACTF128 $1, wide, X7;        \
	operation    X7, narrow, narrow;  \
	VPERMILPD    $1, narrow, X7;      \
	operation    X7, narrow, narrow

// func boundsAVX(values []float64) (low, high float64, nan bool)
TEXT ·boundsAVX(SB), NOSPLIT, $0-41
	MOVQ         values_base+0(FP), SI
	MOVQ         values_len+8(FP), CX
	MOVQ         $0x7ff0000000000000, AX // +Inf
	VMOVQ        AX, X0
	VBROADCASTSD X0, Y0
	VMOVAPD      Y0, Y1
	VXORPD       Y4, Y4, Y4
	VSUBPD       Y0, Y4, Y2
	VMOVAPD      Y2, Y3

eight:
	VMOVUPD (SI), Y5
	VMOVUPD 32(SI), Y6
	VMINPD  Y0, Y5, Y0
	VMINPD  Y1, Y6, Y1
	VMAXPD  Y2, Y5, Y2
	VMAXPD  Y3, Y6, Y3
	VCMPPD  $3, Y5, Y6, Y5 // either is NaN
	VORPD   Y5, Y4, Y4
	ADDQ    $64, SI
	SUBQ    $8, CX
	JNE     eight

	FOLD(VMINPD, Y0, X0, Y1)
	FOLD(VMAXPD, Y2, X2, Y3)
	VMOVSD  X0, low+24(FP)
	VMOVSD  X2, high+32(FP)
	VTESTPD Y4, Y4
	SETNE   nan+40(FP)
	VZEROUPPER
	RET

// func countAVX(values []float64, wanted float64) int
TEXT ·countAVX(SB), NOSPLIT, $0-40
	MOVQ         values_base+0(FP), SI
	MOVQ         values_len+8(FP), CX
	VBROADCASTSD wanted+24(FP), Y2
	VPXOR        Y0, Y0, Y0
	VPXOR        Y1, Y1, Y1

eight:
	VCMPPD $0, (SI), Y2, Y3 // −1 where they are equal
	VCMPPD $0, 32(SI), Y2, Y4
	VPSUBQ Y3, Y0, Y0
	VPSUBQ Y4, Y1, Y1
	ADDQ   $64, SI
	SUBQ   $8, CX
	JNE    eight

	FOLD(VPADDQ, Y0, X0, Y1)
	VMOVQ X0, ret+32(FP)
	VZEROUPPER
	RET
