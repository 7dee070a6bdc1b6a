select sha256(p_partkey::text) as item_key, p_name, p_type from {{ ref('part') }} where dbt_valid_to is null
