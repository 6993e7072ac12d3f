//! Holds a workload whose template changes. Only the worker ends a hold.

use serde_json::Value;

use super::{Case, Halt, Hook, config, exemption, kinds, limits, ownership};
use crate::{
    model::{
        handle::Handle,
        hash::template_hash,
        hold::Hold,
        json::Json,
        marks::{self, BYPASS, HELD, HOLD, PLAN},
        newer,
        span::Span,
        surface::Surface,
    },
    workloads::{
        config::left_behind,
        needs::edited_in_place,
        ordinals::partition,
        stamps::is_same_but_for_stamps,
        workload::{is_on_delete, recreates},
    },
};

const HISTORY_LIMIT: [&str; 2] = ["spec", "revisionHistoryLimit"];
/// Room for the stable ReplicaSet and an interrupted one. With less, the controller deletes stable once it is empty.
const LEAST_HISTORY: u64 = 2;
const MOST_AUTHORS: usize = 20;
/// Configuration that is edited this soon after a bypass belongs to the same release.
const SAME_RELEASE: Span = Span::seconds(5);

pub(super) fn review(case: &mut Case<'_>) -> Result<(), Halt> {
    let request = case.request;
    limits::check_kind(request.object)?;
    let stored = Hold::read(request.old);
    let carried = match request.object.mark(HOLD) {
        // On reinvocation, the first pass may have begun the hold.
        carried if request.own => stored.clone().or(carried),
        None if request.object.label(HELD).is_some() => stored.clone(),
        carried => carried,
    };
    if let Some(carried) = &carried {
        undo_effects(case, carried);
    }
    case.keep_trusted_marks();
    config::keep_snapshots(case)?;
    let limit = |object: &Value| object["spec"]["revisionHistoryLimit"].as_u64();
    let old_limit = stored.as_ref().and_then(|old| old.history_limit).or(limit(request.old));
    let was_on_delete = stored.as_ref().map_or(is_on_delete(request.old), |old| old.owner_on_delete);
    let old_partition = stored.as_ref().map_or(partition(request.old), |old| old.owner_partition);
    // The one change that the worker makes to a template, for new configuration, is held like anyone's.
    let is_intent = request.own && request.object["spec"]["template"] == request.old["spec"]["template"];
    let hold = if is_intent { Hold::read(request.object) } else { next_hold(case, stored)? };
    let (wanted_limit, wants_on_delete) = (limit(&case.object), is_on_delete(&case.object));
    let wanted_partition = partition(&case.object);
    match hold {
        Some(hold) => {
            if hold.is_handed_over() {
                case.object.set_label(marks::PHASE, Some("Promoting"));
            } else if hold.rejected.is_none() && Hold::read(request.old).is_none_or(|old| old.pending != hold.pending) {
                case.object.set_label(marks::PHASE, Some("Pending"));
                case.object.set_label(marks::WAITING_FOR, None);
            }
            apply(&mut case.object, hold)
        }
        None => {
            marks::strip(&mut case.object);
            if let Some(carried) = carried.filter(|_| !request.own) {
                let removed = "Rollgate removed the marks of an earlier hold from this copy of the workload";
                let ships = request.old.is_null() && carried.pending != carried.stable;
                let risk = if ships { "; a creation is not gated, so the template that was held runs now" } else { "" };
                case.warnings.push(format!("{removed}{risk}"));
            }
        }
    }
    let is_raised = limit(&case.object) != wanted_limit;
    ownership::update(case, "revisionHistoryLimit", marks::HISTORY_OWNERS, is_raised, old_limit != wanted_limit);
    let is_rewritten = is_on_delete(&case.object) != wants_on_delete;
    ownership::update(case, "updateStrategy.type", marks::OWNERS, is_rewritten, was_on_delete != wants_on_delete);
    let (field, is_moved) = ("updateStrategy.rollingUpdate.partition", partition(&case.object) != wanted_partition);
    ownership::update(case, field, &marks::owners_of("partition"), is_moved, old_partition != wanted_partition);
    Ok(())
}

pub(super) fn review_status(case: &mut Case<'_>) -> Result<(), Halt> {
    case.keep_trusted_marks();
    kinds::handler(&Handle::of(case.request.object)).review_status(case);
    Ok(())
}

/// Gives the fields that a hold changes back the values that their owner wants.
fn undo_effects(case: &mut Case<'_>, hold: &Hold) {
    kinds::handler(&Handle::of(&case.object)).undo_effect(case, hold);
    if let Some(limit) = hold.history_limit.filter(|_| case.object["spec"]["revisionHistoryLimit"] == LEAST_HISTORY) {
        case.object.put(&HISTORY_LIMIT, limit);
    }
}

fn apply(object: &mut Value, mut hold: Hold) {
    (hold.owner_paused, hold.owner_recreates) = (object["spec"]["paused"] == true, recreates(object));
    hold.history_limit = object["spec"]["revisionHistoryLimit"].as_u64().filter(|limit| *limit < LEAST_HISTORY);
    if hold.history_limit.is_some() {
        object.put(&HISTORY_LIMIT, LEAST_HISTORY);
    }
    kinds::handler(&Handle::of(object)).apply_effect(object, &mut hold);
    // What a newer Rollgate has noted about one template must not count for the next.
    let is_same_change = Hold::read(object).is_some_and(|stored| stored.pending == hold.pending);
    let text = newer::mark_text(object.annotation(HOLD).filter(|_| is_same_change), &hold);
    object.set_label(HELD, Some(hold.state()));
    object.set_annotation(HOLD, Some(&text));
}

fn next_hold(case: &mut Case<'_>, stored: Option<Hold>) -> Result<Option<Hold>, Halt> {
    let request = case.request;
    let hash = template_hash(&case.object["spec"]["template"]);
    let old_hash = if request.old.is_null() { hash.clone() } else { template_hash(&request.old["spec"]["template"]) };
    // A later webhook may have changed the stored template, so what we last saw counts as unchanged too.
    let changed = hash != old_hash && stored.as_ref().is_none_or(|hold| hold.pending != hash);
    let gated = request.hook == Hook::WorkloadInGatedNamespace
        || [request.old, request.object].iter().any(|object| object.label(PLAN).is_some());
    let fresh = |stable: String| Hold {
        stable,
        pending: hash.clone(),
        requested_by: request.user.username.clone(),
        requested_at: request.now,
        is_config_edit: request.own,
        ..Hold::default()
    };
    let handler = kinds::handler(&Handle::of(request.object));
    stored.iter().try_for_each(|stored| handler.check_moment(case, stored, changed))?;
    let mut hold = match stored {
        Some(stored) if changed && stays_rejected(case, &stored, &hash) => {
            let Hold { rejected, fell_back, outage, .. } = stored.clone();
            Some(Hold { rejected, fell_back, outage, ..succeed(&stored, fresh(stored.stable.clone())) })
        }
        Some(stored) if changed => Some(succeed(&stored, fresh(stored.stable.clone()))),
        None if changed && gated => Some(Hold { is_plain: is_plain(case), ..fresh(old_hash) }),
        unchanged => unchanged,
    };
    if let Some(used) = exemption::find(case, gated)? {
        // With nothing to hold, a mark that is handed over carries the record to the worker.
        let hold = hold.get_or_insert_with(|| Hold { released: true, ..fresh(hash.clone()) });
        if used.ships && hold.pending != hold.stable {
            hold.bypass = Some(used.record);
        } else {
            hold.notice = Some(used.record);
        }
    }
    if let Some(hold) = &mut hold {
        if changed {
            handler.check_template(case, hold)?;
            limits::check_size(case, hold)?;
            hold.config_version = config::version_before_pruning(case)?.or(hold.config_version.take());
        }
        warn(case, hold, changed);
    }
    Ok(hold)
}

fn is_plain(case: &Case<'_>) -> bool {
    let (old, new) = (&case.request.old["spec"]["template"], &case.object["spec"]["template"]);
    let status = &case.request.old["status"];
    status["availableReplicas"].count() > 0
        && status["currentRevision"] == status["updateRevision"]
        && new.annotation(marks::CONFIG).is_none()
        && Surface::of(old) == Surface::of(new)
        && left_behind(old, new).is_empty()
}

/// A program that restarts pods does not ask for a rejected version to run again.
fn stays_rejected(case: &Case<'_>, stored: &Hold, hash: &str) -> bool {
    stored.rejected.is_some()
        && !stored.is_rejected_restart
        && stored.stable != hash
        && is_same_but_for_stamps(&case.request.old["spec"]["template"], &case.object["spec"]["template"])
}

/// What a new hold keeps of the one that it replaces.
fn succeed(stored: &Hold, mut hold: Hold) -> Hold {
    let is_unshipped = stored.pending != stored.stable && !stored.is_handed_over() && !stored.is_everywhere;
    if hold.is_config_edit {
        hold.bypass = stored.bypass.clone().filter(|bypass| SAME_RELEASE.after(bypass.at) > hold.requested_at);
        if is_unshipped {
            hold.requested_by.clone_from(&stored.requested_by);
        }
    }
    // Otherwise any later touch of the template would let its author approve their own change.
    let authors = std::iter::once(&stored.requested_by).chain(&stored.also_changed_by);
    let also_changed_by =
        authors.filter(|it| is_unshipped && **it != hold.requested_by).take(MOST_AUTHORS).cloned().collect();
    let Hold { notice, config_version, base_revision, tried_since, keeps_pods, .. } = stored.clone();
    Hold { notice, config_version, base_revision, tried_since, keeps_pods, also_changed_by, ..hold }
}

fn warn(case: &mut Case<'_>, hold: &Hold, changed: bool) {
    let (request, follow) = (case.request, case.status_command(&Handle::of(&case.object)));
    if changed && hold.pending != hold.stable {
        case.warnings.extend(edited_in_place(&request.old["spec"]["template"], &case.object["spec"]["template"]));
        let caveats = kinds::handler(&Handle::of(request.object)).caveats(hold);
        case.warnings.extend(caveats.into_iter().map(str::to_owned));
    }
    let resumed = request.old["spec"]["paused"] == true && request.object["spec"]["paused"] != true;
    let warning = match (&hold.bypass, &hold.rejected) {
        _ if hold.is_handed_over() => return,
        (Some(bypass), _) if bypass.at == request.now => {
            let was_held = Hold::read(request.old).is_some_and(|old| changed && old.pending != old.stable);
            let also = if was_held { ", including any part of the held change that it contains" } else { "" };
            format!("Rollgate ships this template without the gate{also}, and records the bypass")
        }
        (None, Some(rejection)) if changed => format!(
            "Rollgate rejected this template as revision {}, and a restart does not run it again; use `rollgate restart` for the stable pods, or `rollgate retry`",
            rejection.revision
        ),
        (None, Some(rejection)) => format!(
            "Rollgate rejected this template as revision {}, and it stays held; apply a fix, or use `rollgate retry` or `rollgate undo`",
            rejection.revision
        ),
        _ if changed && hold.pending == hold.stable => {
            "Rollgate returns this workload to its stable template".to_owned()
        }
        _ if changed && request.object.annotation(BYPASS).is_some() => {
            format!(
                "Rollgate holds this change, since {BYPASS} only counts when its reason is new; to bypass again, give another reason"
            )
        }
        _ if changed => "Rollgate holds this change until it passes its plan".to_owned(),
        _ if resumed && request.object.label(HELD).is_some() => {
            "Rollgate keeps this Deployment paused while it holds a change".to_owned()
        }
        _ => return,
    };
    case.warnings.push(format!("{warning}. See: {follow}"));
}
