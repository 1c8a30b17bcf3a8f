// What `audit` found, for people and as JSON Lines.
#pragma once
#include "cli/audit/ranking.h"
#include "counters/audit/finding.h"
#include "counters/audit/survey.h"

struct audit_format {
	void (*print_findings)(const finding_vec *findings);
	void (*print_survey)(const struct survey *survey);
	void (*print_ranking)(const separation_vec *ranking);
};
extern const struct audit_format audit_text, audit_json;
