//! Notes in a hold which releases a newer template has replaced, so that a pipeline that waits for one is told.

use super::Case;
use crate::model::{
    hold::Hold,
    json::Json,
    marks::{HOLD, RELEASE},
    newer,
};

pub(super) fn note_replaced(case: &mut Case<'_>) {
    let holds = Hold::read(case.request.old).zip(Hold::read(&case.object));
    let Some((old, mut hold)) = holds.filter(|(old, hold)| old.pending != hold.pending) else { return };
    let was_pending = old.pending != old.stable;
    let replaced = case.request.old.annotation(RELEASE).filter(|it| case.object.annotation(RELEASE) != Some(it));
    hold.replaced_releases = old.replaced_releases;
    if let Some(release) = replaced.filter(|_| was_pending) {
        hold.note_replaced(release);
    }
    let text = newer::mark_text(case.object.annotation(HOLD), &hold);
    case.object.set_annotation(HOLD, Some(&text));
}
