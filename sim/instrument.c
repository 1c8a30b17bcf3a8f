// SPDX-License-Identifier: GPL-2.0-or-later
#include "instrument.h"

#include "caches.h"
#include "pmu.h"
#include "x86.h"

#include <pub_tool_deduppoolalloc.h>
#include <pub_tool_machine.h>
#include <pub_tool_options.h>

struct draft {
	IRSB *out;
	struct instruction last;
	Addr end;
	unsigned step_count, access_count;
	uint64_t stores;
	struct step steps[MAX_STEPS];
};

static const event_set branch_events[] = {
	[BRANCH_JUMP] = EVENT_BIT(SIM_BRANCHES),
	[BRANCH_CONDITIONAL] = EVENT_BIT(SIM_BRANCHES) | EVENT_BIT(SIM_CONDITIONAL_BRANCHES),
	[BRANCH_INDIRECT_JUMP] = EVENT_BIT(SIM_BRANCHES),
	[BRANCH_CALL] = EVENT_BIT(SIM_BRANCHES) | EVENT_BIT(SIM_CALLS),
	[BRANCH_INDIRECT_CALL] =
		EVENT_BIT(SIM_BRANCHES) | EVENT_BIT(SIM_CALLS) | EVENT_BIT(SIM_INDIRECT_CALLS),
	[BRANCH_RETURN] = EVENT_BIT(SIM_BRANCHES) | EVENT_BIT(SIM_RETURNS),
};

// Code that is translated again finds its old descriptions here, so none has to be freed.
static DedupPoolAlloc *blocks;

void instrument_start(void)
{
	blocks = VG_(newDedupPA)(1 << 20, sizeof(Addr), VG_(malloc), "blocks", VG_(free));
	// Chasing runs instructions that a branch skips, and unrolling hides branches.
	VG_(clo_vex_control).guest_chase = False;
	VG_(clo_vex_control).iropt_unroll_thresh = 0;
	// Otherwise a load whose result is never used is dropped before we see it.
	if (settings.events & (EVENT_BIT(SIM_LOADS) | CACHE_EVENTS)) {
		VG_(clo_vex_control).iropt_register_updates_default = VexRegUpdAllregsAtEachInsn;
		VG_(clo_px_file_backed) = VexRegUpdAllregsAtEachInsn;
	}
}

static IRExpr *assign(struct draft *draft, IRType type, IRExpr *value)
{
	IRTemp temporary = newIRTemp(draft->out->tyenv, type);
	addStmtToIRSB(draft->out, IRStmt_WrTmp(temporary, value));
	return IRExpr_RdTmp(temporary);
}

static struct step *last_step(struct draft *draft)
{
	return &draft->steps[draft->step_count - 1];
}

static const struct block *describe(const struct draft *draft, bool last_retires)
{
	static union {
		struct block block;
		char room[sizeof(struct block) + sizeof(draft->steps)];
	} scratch;
	struct block *block = &scratch.block;
	size_t steps_size = draft->step_count * sizeof(struct step);
	VG_(memset)(block, 0, sizeof(*block));
	VG_(memcpy)(block->steps, draft->steps, steps_size);
	struct step *last = &block->steps[draft->step_count - 1];
	if (!last_retires)
		last->events = 0;

	for (const struct step *step = block->steps; step <= last; step++) {
		for (unsigned event = 0; event < FIXED_EVENTS; event++)
			block->counts[event] += (step->events >> event) & 1;
		block->counts[SIM_LOADS] += step->loads;
		block->counts[SIM_STORES] += step->stores;
	}
	block->step_count = draft->step_count;
	block->access_count = draft->access_count;
	block->stores = draft->stores;
	block->last_address = last->address;
	block->end = draft->end;
	block->unwind_ip = draft->last.branch == BRANCH_NONE ? draft->end : last->address;
	block->unwind_sp_offset = draft->last.stack_growth;
	return VG_(allocEltDedupPA)(blocks, sizeof(*block) + steps_size, block);
}

static IRDirty *call_pmu(struct draft *draft, bool last_retires, IRExpr *outcome)
{
	IRExpr *block = mkIRExpr_HWord((HWord)describe(draft, last_retires));
	void *retire =
		VG_(fnptr_to_fnentry)(pmu_retirer(draft->last.branch, draft->last.is_syscall));
	IRDirty *call = unsafeIRDirty_0_N(0, "retire", retire, mkIRExprVec_2(block, outcome));
	addStmtToIRSB(draft->out, IRStmt_Dirty(call));
	return call;
}

// An instruction that goes back to itself without being a branch has more turns to make.
static bool retires_by_going_to(struct draft *draft, const IRConst *target)
{
	return draft->last.branch != BRANCH_NONE || target->Ico.U64 != last_step(draft)->address;
}

static void end_block(struct draft *draft, bool last_retires, IRExpr *outcome)
{
	call_pmu(draft, last_retires, outcome);
	draft->step_count = draft->access_count = 0;
	draft->stores = 0;
}

static void add_instruction(struct draft *draft, Addr address, unsigned length)
{
	// A branch gets here if the optimiser found that it is never taken, and removed its exit.
	if (draft->step_count && (draft->last.branch != BRANCH_NONE ||
				  draft->access_count + MAX_STEP_ACCESSES > MAX_ACCESSES))
		end_block(draft, true, mkIRExpr_HWord(false));
	tl_assert(draft->step_count < MAX_STEPS);
	draft->last = x86_classify((const uint8_t *)address, length);
	draft->end = address + length;
	draft->steps[draft->step_count++] = (struct step){
		.address = address,
		.events = EVENT_BIT(SIM_INSTRUCTIONS) | branch_events[draft->last.branch] |
			  (draft->last.is_syscall ? EVENT_BIT(SIM_SYSCALLS) : 0),
	};
}

static void note_address(struct draft *draft, IRExpr *address, bool is_store)
{
	if (!(settings.events & CACHE_EVENTS))
		return;
	draft->stores |= (uint64_t)is_store << draft->access_count;
	IRExpr *place = mkIRExpr_HWord((HWord)&pmu_addresses[draft->access_count++]);
	addStmtToIRSB(draft->out, IRStmt_Store(Iend_LE, place, address));
}

// The PMU takes it that an instruction's loads come before its stores.
static void add_load(struct draft *draft, IRExpr *address)
{
	struct step *step = last_step(draft);
	if (step->loads < draft->last.max_loads && !step->stores) {
		step->loads++;
		note_address(draft, address, false);
	}
}

static void add_store(struct draft *draft, IRExpr *address)
{
	struct step *step = last_step(draft);
	if (step->stores < draft->last.max_stores) {
		step->stores++;
		note_address(draft, address, true);
	}
}

static void add_exit(struct draft *draft, const IRStmt *exit)
{
	IRExpr *guard = exit->Ist.Exit.guard;
	const IRConst *target = exit->Ist.Exit.dst;
	if (draft->last.branch == BRANCH_CONDITIONAL) {
		// Valgrind turns some conditions round, so that the exit is the way not taken.
		IRExpr *is_taken = target->Ico.U64 == draft->end
					   ? assign(draft, Ity_I1, IRExpr_Unop(Iop_Not1, guard))
					   : guard;
		end_block(draft, true, assign(draft, Ity_I64, IRExpr_Unop(Iop_1Uto64, is_taken)));
	} else if (exit->Ist.Exit.jk != Ijk_SigSEGV) {
		call_pmu(draft, retires_by_going_to(draft, target), mkIRExpr_HWord(0))->guard =
			guard;
	}
}

static void add_effects(struct draft *draft, const IRStmt *statement)
{
	switch (statement->tag) {
	case Ist_WrTmp:
		if (statement->Ist.WrTmp.data->tag == Iex_Load)
			add_load(draft, statement->Ist.WrTmp.data->Iex.Load.addr);
		break;
	case Ist_LoadG:
		add_load(draft, statement->Ist.LoadG.details->addr);
		break;
	case Ist_Store:
		add_store(draft, statement->Ist.Store.addr);
		break;
	case Ist_StoreG:
		add_store(draft, statement->Ist.StoreG.details->addr);
		break;
	case Ist_CAS:
		add_load(draft, statement->Ist.CAS.details->addr);
		add_store(draft, statement->Ist.CAS.details->addr);
		break;
	case Ist_Dirty: {
		const IRDirty *call = statement->Ist.Dirty.details;
		if (call->mFx == Ifx_Read || call->mFx == Ifx_Modify)
			add_load(draft, call->mAddr);
		if (call->mFx == Ifx_Write || call->mFx == Ifx_Modify)
			add_store(draft, call->mAddr);
		break;
	}
	case Ist_Exit:
		add_exit(draft, statement);
		break;
	default:
		break;
	}
}

static void add_ending(struct draft *draft, IRExpr *next)
{
	if (next->tag != Iex_Const)
		end_block(draft, true, next);
	else if (draft->last.branch == BRANCH_CONDITIONAL)
		end_block(draft, true, mkIRExpr_HWord(next->Iex.Const.con->Ico.U64 != draft->end));
	else
		end_block(draft, retires_by_going_to(draft, next->Iex.Const.con), next);
}

IRSB *instrument(VgCallbackClosure *closure, IRSB *in, const VexGuestLayout *layout,
		 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
		 IRType host_word)
{
	struct draft draft = { .out = deepCopyIRSBExceptStmts(in) };
	for (int i = 0; i < in->stmts_used; i++) {
		IRStmt *statement = in->stmts[i];
		if (statement->tag == Ist_IMark)
			add_instruction(&draft, statement->Ist.IMark.addr,
					statement->Ist.IMark.len);
		else if (draft.step_count)
			add_effects(&draft, statement);
		addStmtToIRSB(draft.out, statement);
	}
	if (draft.step_count)
		add_ending(&draft, in->next);
	return draft.out;
}
