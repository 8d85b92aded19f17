"""The notes that a comparison puts on a crack, each with the words in which a report says it."""

NOTE_WORDS = {
    "wider": "wider",
    "wider_locally": "wider along a stretch",
    "worn_edges": "its edges have worn, while its two sides have not moved apart as far",
    "longer": "longer",
    "narrower": "narrower than it was",
    "shorter": "a part is no longer seen",
    "slipped": "its two sides have slid past each other",
    "out_of_view": "at or beyond the edge of a photo, under a marker, or excluded",
    "surface_differs": "the surface there is hidden, coated or repaired in one photo",
    "too_fine": "too fine for the other photo to show",
    "light_differs": "the texture beside it could not be followed, and the two photos' light differs",
    "sharpness_differs": "the texture beside it could not be followed, and the two photos' sharpness differs",
    "viewpoint_differs": "the two photos' viewpoints differ too much for so uneven a surface",
    "poor_view": "seen in one photo only, but the other is too blurred, dark or differently lit there to be sure",
    "faint_line": "seen in one photo only, but too short or faint to be surely a crack",
    "no_partner": "its photo has no partner",
}
