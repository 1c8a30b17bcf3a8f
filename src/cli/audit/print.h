// What `audit` found, for people and as JSON Lines.
#pragma once
#include "cli/audit/ranking.h"
#include "counters/audit/finding.h"
#include "counters/audit/survey.h"

void audit_print_text(const finding_vec *findings);
void audit_print_json(const finding_vec *findings);
void audit_print_survey_text(const struct survey *survey);
void audit_print_survey_json(const struct survey *survey);
void audit_print_ranking_text(const separation_vec *ranking);
void audit_print_ranking_json(const separation_vec *ranking);
